#include "client/cli/job_view.h"
#include "client/report/save.h"

namespace mlstack::cli {
namespace {

// Runs every test there is. What fails goes into the report, and stops none of the rest.
class FullTest {
 public:
  FullTest(Daemon& daemon, const Invocation& invocation)
      : daemon_(daemon), invocation_(invocation) {
    // Standard output is for the report's path alone.
    invocation_.json = true;
  }

  StatusOr<int> Run(ReportData& data) {
    v1::DiagnoseRequest diagnose;
    diagnose.set_level(3);
    diagnose.set_force(invocation_.force);
    if (invocation_.seconds) diagnose.set_seconds(*invocation_.seconds);
    v1::BenchRequest bench;
    bench.set_all(true);
    bench.set_force(invocation_.force);
    RETURN_IF_ERROR(Step(diagnose, data));
    if (HasStack()) RETURN_IF_ERROR(Step(v1::VerifyRequest(), data));
    RETURN_IF_ERROR(Step(bench, data));
    return status_;
  }

 private:
  bool HasStack() {
    v1::GetLaunchRequest request;
    request.set_stack(invocation_.stack);
    return daemon_.Ask(request).ok();
  }

  template <typename Request>
  Status Step(Request request, ReportData& data) {
    request.set_stack(invocation_.stack);
    JobView view(daemon_, invocation_);
    ASSIGN_OR_RETURN(const v1::JobResult result, daemon_.Run(request, view.Listener()));
    if (!result.has_error()) return absl::OkStatus();
    Status error = FromProto(result.error());
    if (Is(Reason::kCancelled, error) || Is(Reason::kBadInput, error)) return error;
    SayError(error);
    if (!result.has_run())
      data.errors.push_back(StrCat(result.job().action(), ": ", error.message()));
    if (status_ != 1) status_ = ExitStatus(error);
    return absl::OkStatus();
  }

  Daemon& daemon_;
  Invocation invocation_;
  int status_ = 0;
};

StatusOr<int> RunReport(Daemon& daemon, const Invocation& invocation) {
  if (!invocation.run_tests && invocation.seconds)
    return BadInput("--seconds is for --run", "see `mlstack report --help`");
  // Before minutes of tests, whose report could then not be saved.
  ASSIGN_OR_RETURN(const ReportFile file, ReportFile::Choose(invocation.output, invocation.force));
  ReportData data;
  ASSIGN_OR_RETURN(const int status,
                   invocation.run_tests ? FullTest(daemon, invocation).Run(data) : 0);
  v1::SavedReport saved;
  ASSIGN_OR_RETURN(const std::string path, SaveReport(daemon, invocation.stack, file, data));
  saved.set_path(Printable(path));
  if (data.results.benchmarks().empty() && !invocation.run_tests)
    SayNotice("no benchmark has run yet: see `mlstack bench`, or give --run");
  invocation.json ? PrintJson(saved) : Print(path);
  return status;
}

constexpr std::array kReportFlags = {
    Flag{"-o,--output", &Invocation::output, "Write it here", "FILE"},
    Flag{"--run", &Invocation::run_tests, "First run `diag --level 3`, `verify` and `bench --all`"},
    Flag{"--seconds", &Invocation::seconds, "With --run: how long the load lasts (180)", "N"},
    Flag{"--force", &Invocation::force, "Replace a FILE that is no report, and test a busy GPU"}};

}  // namespace

const Command kReport = {
    .name = "report",
    .summary = "Write the latest benchmarks and diagnostics as one HTML file",
    .details =
        R"(It prints the file's path: ~/.mlstack/reports/benchmark_report_TIME.html, unless
-o or MLSTACK_BENCHMARK_REPORT_PATH gives another. The file needs no network,
and holds no host name, user name or serial number.

Examples:
  mlstack report
  mlstack report --run     # every hardware test, and a report to send)",
    .options = kStack | kJson | kVerbose,
    .flags = kReportFlags,
    .run = RunReport};

}  // namespace mlstack::cli
