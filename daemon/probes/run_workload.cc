#include "daemon/base/resources.h"
#include "daemon/probes/runner.h"
#include "daemon/probes/transcript.h"
#include "daemon/store/generations/sdk.h"

namespace mlstack::probes {
namespace {

v1::Trial Ended(v1::ProbeOutcome outcome, const std::string& detail) {
  v1::Trial trial;
  trial.set_outcome(outcome);
  trial.set_detail(detail);
  return trial;
}

// Returns the workload's trial. A pass that the script reported counts only if it then exited with
// status 0.
StatusOr<v1::Trial> OutcomeOf(const StatusOr<jobs::WorkerExit>& exit, std::vector<v1::Trial> said,
                              bool stuck) {
  if (Is(Reason::kTimedOut, exit.status()))
    return Ended(v1::PROBE_OUTCOME_HANG, StrCat(exit.status().message(), stuck ? kUnkillable : ""));
  RETURN_IF_ERROR(exit.status());
  if (said.size() == 1 && said[0].outcome() != v1::PROBE_OUTCOME_PASS) return std::move(said[0]);
  if (exit->status != 0) return std::apply(Ended, EndingOf(*exit));
  if (said.size() != 1 || said[0].measurements().empty())
    return Ended(v1::PROBE_OUTCOME_ERROR, "it did not report one result with measurements");
  return std::move(said[0]);
}

}  // namespace

Status Runner::Workload(const std::string& name, const catalog::Benchmark& benchmark,
                        const Subject::Gpu* gpu) {
  const std::string pci = gpu != nullptr ? gpu->pci : "";
  const auto start = std::chrono::steady_clock::now();
  const auto attempt = [&]() -> StatusOr<v1::Trial> {
    if (gpu != nullptr && prober_.stuck_gpus_.Has(pci))
      return Ended(v1::PROBE_OUTCOME_HANG, kStillStuck);
    if (gpu != nullptr && !gpu->device)
      return Ended(v1::PROBE_OUTCOME_NO_DEVICE, "ROCm cannot reach it: see `mlstack gpus`");
    ASSIGN_OR_RETURN(const jobs::Scratch code, prober_.workers_.NewInputFolder());
    const std::string script = JoinPath(code.path(), "mlstack_workload.py");
    RETURN_IF_ERROR(CreateFile(script, benchmark.script(), 0444));
    RETURN_IF_ERROR(CreateFile(JoinPath(code.path(), "mlstack_bench.py"),
                               base::Resource("catalog/builtin/benchmarks/mlstack_bench.py"),
                               0444));
    ASSIGN_OR_RETURN(const jobs::Scratch scratch, prober_.workers_.NewScratch());
    const v1::Generation& generation = subject_.generation.value();
    ASSIGN_OR_RETURN(const auto catalog, prober_.catalogs_.Get());
    Strings readable = store::FoldersToRun(*catalog, generation);
    readable.push_back(code.path());
    Variables environment = subject_.environment;
    environment["MLSTACK_BENCH_DEVICE"] = gpu != nullptr ? StrCat(*gpu->device) : "cpu";

    v1::Run unused;
    std::vector<v1::Trial> said;
    Transcript transcript(unused, [&](v1::Trial trial) {
      if (said.size() < 2) said.push_back(std::move(trial));
    });
    bool stuck = false;
    jobs::Observer observer = job_.Watch();
    observer.log = [&](const std::string& line) {
      if (!transcript.Take(line)) job_.Log(line);
    };
    observer.left_behind = [&](UniqueFd pipe) {
      stuck = true;
      prober_.stuck_gpus_.Add(pci, std::make_shared<UniqueFd>(std::move(pipe)));
    };
    const auto exit = prober_.workers_.RunCommand(
        {.what = "it",
         .scratch = scratch.path(),
         .readable = readable,
         .gpus = true,
         .environment = environment,
         .deadline = std::chrono::seconds(benchmark.timeout_s())},
        {JoinPath(generation.path(), "bin/python"), "-B", "-u", script}, observer);
    return OutcomeOf(exit, std::move(said), stuck);
  };
  ASSIGN_OR_RETURN(v1::Trial trial, attempt());

  trial.set_name(name);
  trial.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  const std::string device_name = trial.device().name();
  const bool on_cpu = gpu == nullptr || trial.device().cpu();
  v1::Device& device = *trial.mutable_device() = v1::Device();
  device.set_cpu(on_cpu);
  device.set_name(on_cpu ? "CPU" : device_name);
  if (!on_cpu) device.set_pci(pci);
  if (trial.outcome() > v1::PROBE_OUTCOME_SKIPPED)
    trial.set_next_step(StrCat("`mlstack attach ", job_.Summary().id(), "` shows its output"));
  Add(std::move(trial));
  return absl::OkStatus();
}

}  // namespace mlstack::probes
