#include "daemon/base/log.h"

#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack::base {
namespace {

bool WritesToJournal() {
  struct stat info{};
  return ::fstat(STDERR_FILENO, &info) == 0 &&
         GetVariable("JOURNAL_STREAM") == StrCat(info.st_dev, ":", info.st_ino);
}

}  // namespace

void Log(Level level, string_view text) {
  static const bool kJournal = WritesToJournal();
  std::string prefix = "mlstackd: ";
  if (level == Level::kError) prefix += "error: ";
  if (level == Level::kWarning) prefix += "warning: ";
  if (kJournal) prefix = StrCat("<", static_cast<int>(level), ">");
  std::string lines;
  for (const string_view line : absl::StrSplit(Printable(text), '\n')) {
    absl::StrAppend(&lines, prefix, line, "\n");
  }
  WriteAll(STDERR_FILENO, lines, "the log").IgnoreError();
}

void LogIfFailed(const Status& status) {
  if (!status.ok()) Log(Level::kWarning, status.message());
}

}  // namespace mlstack::base
