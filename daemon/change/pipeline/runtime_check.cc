#include "daemon/change/pipeline/runtime_check.h"

#include "common/base/time.h"
#include "common/rocm/trials.h"
#include "daemon/probes/runner.h"

namespace mlstack {

std::optional<Subject> RuntimeToCheck(const Catalog& catalog, const v1::Generation& generation,
                                      const Inventory& inventory) {
  const std::string runtime = StackRuntime(catalog, generation);
  if (runtime.empty()) return std::nullopt;
  Subject subject = *ChooseSubject(inventory, generation, runtime, {}, {});
  std::erase_if(subject.gpus, [](const Subject::Gpu& gpu) { return !gpu.intended; });
  if (subject.gpus.empty() && !subject.wsl) return std::nullopt;
  return subject;
}

StatusOr<v1::CheckResult> CheckRuntime(Context& context, const Subject& subject, Job& job) {
  job.Step("Checking the HIP runtime");
  const auto start = std::chrono::steady_clock::now();
  Runner runner(context, job, subject, false);
  RETURN_IF_ERROR(runner.Probe(QuickProbes()));
  v1::CheckResult result;
  result.set_component(kRuntimeCheck);
  result.set_checked(Timestamp());
  result.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  // An install goes on beside a training run, which may leave the probe no memory and no bandwidth.
  const auto& trials = runner.run().trials();
  std::map<std::string, bool> crowded;
  const auto is_crowded = [&](const std::string& pci) {
    if (crowded.contains(pci)) return crowded[pci];
    const bool busy = !runner.CheckIdle("", pci).ok();
    const auto snapshot = context.monitor->Latest();
    const auto& gpus = snapshot->inventory.machine.gpus();
    const auto gpu = std::ranges::find(gpus, pci, &v1::Gpu::pci);
    return crowded[pci] =
               busy || (gpu != gpus.end() && gpu->vram_used_bytes() > gpu->vram_bytes() / 10 * 9);
  };
  result.set_outcome(v1::OUTCOME_PASS);
  Strings devices;
  for (const v1::Trial& trial : trials) {
    const v1::ProbeOutcome outcome = trial.outcome();
    if (!Contains(devices, trial.device().name())) devices.push_back(trial.device().name());
    if (IsSound(trial)) continue;
    const bool excused =
        ((outcome == v1::PROBE_OUTCOME_NO_MEMORY || outcome == v1::PROBE_OUTCOME_TOO_SLOW) &&
         is_crowded(trial.device().pci())) ||
        (outcome == v1::PROBE_OUTCOME_NO_DEVICE && subject.gpus.empty());
    result.set_outcome(excused ? v1::OUTCOME_UNVERIFIED : v1::OUTCOME_FAIL);
    result.set_detail(StrCat(excused ? "not verified on a GPU: " : "", TrialSummary(trial)));
    if (!excused) break;
  }
  if (result.outcome() != v1::OUTCOME_PASS) return result;
  for (const Subject::Gpu& gpu : subject.gpus) result.add_gpus(gpu.pci);
  result.set_detail(StrCat("HIP ", runner.run().runtime().version(),
                           " copies and computes correctly on ", Commas(devices)));
  return result;
}

}  // namespace mlstack
