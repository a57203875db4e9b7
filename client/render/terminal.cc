#include "client/render/terminal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <sys/ioctl.h>

#include "client/text/width.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/process.h"

namespace mlstack {
namespace {

bool output_failed = false;  // NOLINT(*-non-const-global-variables)

void SayLabelled(const char* label, const char* colour, string_view text) {
  const bool coloured = CanRedraw() && !GetVariable("NO_COLOR");
  const std::string start =
      coloured ? StrCat("\x1b[", colour, "m", label, ":\x1b[0m") : StrCat(label, ":");
  const std::string body = absl::StrReplaceAll(Printable(text), {{"\n", "\n  "}});
  WriteAll(STDERR_FILENO, StrCat(start, " ", body, "\n"), "standard error").IgnoreError();
}

}  // namespace

void PrintExactly(string_view text) {
  output_failed |= !WriteAll(STDOUT_FILENO, text, "standard output").ok();
}

bool OutputFailed() { return output_failed; }

void Print(string_view text) { PrintExactly(Printable(text) + "\n"); }

void PrintJson(const google::protobuf::Message& message) { Print(ToJson(message)); }

void Say(string_view text) {
  WriteAll(STDERR_FILENO, Printable(text) + "\n", "standard error").IgnoreError();
}

void SayNotice(string_view text) { SayLabelled("notice", "1;33", text); }

void SayError(const Status& status) {
  SayLabelled("error", "1;31", status.message());
  if (const auto hint = HintOf(status)) SayLabelled("hint", "1;36", *hint);
}

bool CanRedraw() { return ::isatty(STDERR_FILENO) != 0 && GetVariable("TERM") != "dumb"; }

size_t TerminalWidth() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

StatusOr<bool> Confirm(string_view question) {
  RETURN_IF_ERROR(WriteAll(STDERR_FILENO, StrCat(question, " [Y/n] "), "standard error"));
  std::string line;
  // A byte at a time, so that nothing is taken from the script that follows.
  char c = '\0';
  while (line.size() < 100 && ::read(STDIN_FILENO, &c, 1) == 1 && c != '\n') line += c;
  if (c != '\n' || ::isatty(STDIN_FILENO) == 0) Say("");
  if (c == '\0') return BadInput("there is nobody to confirm the plan", "add -y to go ahead");
  const std::string answer = Folded(line);
  return answer.empty() || answer == "y" || answer == "yes";
}

std::string FormatTable(const Table& rows, string_view indent) {
  std::vector<size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // The last cell of a row is never padded, so it may be long.
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], DisplayWidth(row[i]));
  }
  Strings lines;
  for (const Strings& row : rows) {
    std::string& line = lines.emplace_back(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line += absl::StrReplaceAll(row[i], {{"\n", " "}});
      if (i + 1 < row.size()) line.append(widths[i] - DisplayWidth(row[i]) + 2, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace mlstack
