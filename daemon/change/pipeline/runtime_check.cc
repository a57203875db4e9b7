#include "daemon/change/pipeline/runtime_check.h"

#include "common/base/time.h"
#include "common/rocm/trials.h"
#include "daemon/probes/runner.h"

namespace mlstack::change {

std::optional<probes::Subject> RuntimeToCheck(const Catalog& catalog,
                                              const v1::Generation& generation,
                                              const health::Inventory& inventory) {
  const std::string runtime = probes::StackRuntime(catalog, generation);
  if (runtime.empty()) return std::nullopt;
  probes::Subject subject = *probes::ChooseSubject(inventory, generation, runtime, {}, {});
  std::erase_if(subject.gpus, [](const probes::Subject::Gpu& gpu) { return !gpu.intended; });
  if (subject.gpus.empty() && !subject.wsl) return std::nullopt;
  return subject;
}

StatusOr<v1::CheckResult> CheckRuntime(probes::Prober& prober, const probes::Subject& subject,
                                       jobs::Job& job) {
  job.Step("Checking the HIP runtime");
  const auto start = std::chrono::steady_clock::now();
  probes::Runner runner(prober, job, subject, false);
  RETURN_IF_ERROR(runner.Probe(probes::QuickProbes()));
  v1::CheckResult result;
  result.set_component(kRuntimeCheck);
  result.set_checked(Timestamp());
  result.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  // A training run may be using the GPU, and leave the probe no memory and no bandwidth.
  const auto& trials = runner.run().trials();
  std::map<std::string, bool> crowded;
  const auto is_crowded = [&](const std::string& pci) {
    if (!crowded.contains(pci)) crowded[pci] = runner.IsCrowded(pci);
    return crowded[pci];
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
  for (const probes::Subject::Gpu& gpu : subject.gpus) result.add_gpus(gpu.pci);
  result.set_detail(StrCat("HIP ", runner.run().runtime().version(),
                           " copies and computes correctly on ", Commas(devices)));
  return result;
}

}  // namespace mlstack::change
