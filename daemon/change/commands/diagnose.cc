#include "daemon/change/commands/commands.h"
#include "daemon/probes/benchmarks.h"
#include "daemon/probes/judge.h"

namespace mlstack::change {
namespace {

constexpr uint32_t kMemorySeconds = 30;
constexpr uint32_t kStressSeconds = 180;
// Other jobs wait meanwhile.
constexpr uint32_t kMostSeconds = 3600;

Status RunLevel(const v1::DiagnoseRequest& request, jobs::Job& job, probes::Runner& runner) {
  const uint32_t level = runner.run().level();
  job.Phase("probe", StrCat("Testing at level ", level));
  if (level == 1) return runner.Probe(probes::QuickProbes());
  const uint32_t seconds =
      request.has_seconds() ? request.seconds() : (level == 2 ? kMemorySeconds : kStressSeconds);
  RETURN_IF_ERROR(
      runner.Probe({.tests = {"host-copy", "vector-add", "device-copy", "peer-copy", "gemm-fp32",
                              "gemm-fp16", "softmax", "rmsnorm", "attention", "memory"},
                    .seconds = level == 2 ? seconds : std::min(seconds, kMemorySeconds)}));
  if (level == 2) return absl::OkStatus();
  job.Phase("stress",
            StrCat("Putting each GPU that passed under load for ", FormatSeconds(seconds)));
  return runner.Probe({.tests = {"stress"}, .seconds = seconds});
}

}  // namespace

Status Diagnose(catalog::CatalogSource& catalogs, const store::Stacks& stacks,
                probes::Prober& prober, probes::RunStore& runs, health::Monitor& monitor,
                probes::Telemetry& telemetry, const v1::DiagnoseRequest& request, jobs::Job& job) {
  const uint32_t level = request.has_level() ? request.level() : 1;
  if (level < 1 || level > 3)
    return BadInput(StrCat("there is no level ", level), "give 1, 2 or 3");
  if (request.has_seconds() &&
      (level == 1 || request.seconds() < 1 || request.seconds() > kMostSeconds)) {
    return BadInput(StrCat("--seconds is from 1 to ", kMostSeconds, ", for levels 2 and 3"),
                    "see `mlstack diag --help`");
  }
  ASSIGN_OR_RETURN(probes::Subject subject,
                   prober.ActiveSubject(*catalogs.GetOrBuiltin(), stacks, job.Summary().stack(),
                                        request.system(), ToStrings(request.gpus())));
  if (subject.gpus.empty() && !subject.wsl) {
    return Failure(Reason::kNotFound, "there is no AMD GPU here that ROCm can reach",
                   "see `mlstack gpus` and `mlstack doctor`");
  }
  probes::Runner runner(prober, job, std::move(subject), true);
  if (!request.force() && !runner.subject().runtime.empty()) {
    RETURN_IF_ERROR(runner.CheckIdle(
        "see `mlstack gpus --processes`; wait, choose another with --gpu, or give --force"));
  }
  v1::Run& run = runner.run();
  run.set_level(level);
  const Status ran = RunLevel(request, job, runner);
  // The findings of a run that was cut short still count, but the run has passed no level.
  if (!run.trials().empty()) probes::KeepRun(runs, run, job);
  monitor.Record(run, ran.ok() && std::ranges::count(run.trials(), v1::PROBE_OUTCOME_TOO_HOT,
                                                     &v1::Trial::outcome) == 0);
  RETURN_IF_ERROR(ran);
  for (const v1::Load& load : run.loads()) {
    if (load.throttled())
      job.Notice(StrCat("heat slowed ", load.pci(), " down: check its cooling"));
  }
  if (!run.loads().empty()) telemetry.ShareStabilityRun(run, job);
  return probes::StatusOfRun(run);
}

}  // namespace mlstack::change
