#include "common/rocm/trials.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <cmath>

#include "common/base/json.h"

namespace mlstack {

bool IsSound(const v1::Trial& trial) {
  return trial.outcome() == v1::PROBE_OUTCOME_PASS || trial.outcome() == v1::PROBE_OUTCOME_SKIPPED;
}

bool IsUntried(const v1::Trial& trial) {
  return trial.outcome() >= v1::PROBE_OUTCOME_NO_RUNTIME &&
         trial.outcome() <= v1::PROBE_OUTCOME_NO_MEMORY;
}

std::string OutcomeText(v1::ProbeOutcome outcome) {
  return absl::StrReplaceAll(Word(outcome), {{"_", " "}});
}

std::string PlaceText(const v1::Device& device) {
  if (!device.has_pci()) return device.cpu() ? "CPU" : "this machine";
  return StrCat(device.pci(),
                device.has_partition() ? StrCat(", partition ", device.partition()) : "");
}

std::string FigureText(double value) {
  const double digits = value == 0 ? 2 : std::floor(std::log10(std::abs(value)));
  return absl::StrFormat("%.*f", static_cast<int>(std::clamp(2 - digits, 0.0, 9.0)), value);
}

std::string TrialSummary(const v1::Trial& trial) {
  return StrCat(trial.name(), " on ", PlaceText(trial.device()), ": ", OutcomeText(trial.outcome()),
                trial.detail().empty() ? "" : ": ", trial.detail());
}

}  // namespace mlstack
