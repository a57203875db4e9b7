#include "client/report/save.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <unistd.h>

#include <filesystem>

#include "client/user/own_output.h"
#include "client/user/owner.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {

StatusOr<ReportFile> ReportFile::Choose(std::string wanted, bool force) {
  constexpr char kHint[] = "give another place with -o FILE";
  if (wanted.empty())
    wanted = GetVariable("MLSTACK_BENCHMARK_REPORT_PATH").value_or("~/.mlstack/reports/");
  if (wanted.starts_with("~/")) {
    const auto home = GetVariable("HOME");
    if (!home) return BadInput("HOME is not set, so the report has no folder", kHint);
    wanted = *home + wanted.substr(1);
  }
  std::error_code ignored;
  const std::filesystem::path path = std::filesystem::absolute(wanted, ignored);
  const bool is_folder = wanted.ends_with('/') || std::filesystem::is_directory(path, ignored);
  ReportFile file;
  file.folder_ = is_folder ? path : path.parent_path();
  file.name_ = is_folder ? "" : path.filename();
  file.force_ = force;
  const Status usable = AsOwnerOf(path, [&]() -> Status {
    RETURN_IF_ERROR(MakeDirs(file.folder_));
    if (!is_folder && Exists(path) && !std::filesystem::is_regular_file(path, ignored))
      return absl::OkStatus();
    // Permissions do not tell whether root can write there.
    std::string trial = JoinPath(file.folder_, ".mlstack-XXXXXX");
    if (!UniqueFd(::mkstemp(trial.data()))) return ErrnoError("cannot write to ", file.folder_);
    ::unlink(trial.c_str());
    return absl::OkStatus();
  });
  if (!usable.ok()) return BadInput(usable.message(), kHint);
  if (!is_folder) RETURN_IF_ERROR(CheckReplaceable(path, Output::kHtmlReport, force));
  return file;
}

StatusOr<std::string> ReportFile::Save(const std::string& html) const {
  if (!name_.empty()) {
    std::string path = JoinPath(folder_, name_);
    RETURN_IF_ERROR(WriteOutput(path, Output::kHtmlReport, force_, html, 0644));
    return path;
  }
  const std::string stem = JoinPath(folder_, absl::FormatTime("benchmark_report_%Y%m%d_%H%M%S",
                                                              absl::Now(), absl::LocalTimeZone()));
  std::string path = stem + ".html";
  for (int copy = 2; Exists(path); ++copy) path = StrCat(stem, "_", copy, ".html");
  RETURN_IF_ERROR(AsOwnerOf(folder_, [&] { return CreateFile(path, html, 0644); }));
  return path;
}

StatusOr<std::string> SaveReport(Daemon& daemon, const std::string& stack, const ReportFile& file,
                                 ReportData& data) {
  data.identity = CallersIdentity();
  v1::GetResultsRequest results;
  results.set_stack(stack);
  ASSIGN_OR_RETURN(data.results, daemon.Ask(results));
  v1::GetStatusRequest about;
  about.set_stack(stack.empty() ? "default" : stack);
  ASSIGN_OR_RETURN(data.status, daemon.Ask(about));
  return file.Save(ReportPage(data));
}

}  // namespace mlstack
