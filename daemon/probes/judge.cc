#include "daemon/probes/judge.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/rocm/trials.h"

namespace mlstack::probes {

void ApplyFloors(const ProbeConfig& config, v1::Trial& trial) {
  const bool to_host = trial.name() == "host-copy";
  if (!to_host && trial.name() != "device-copy") return;
  const uint32_t floor = to_host ? config.host_copy_floor_mb_s() : config.device_copy_floor_mb_s();
  for (const v1::Measurement& measurement : trial.measurements()) {
    const double best = 1000 * std::ranges::max(measurement.samples());
    if (best >= floor) continue;
    trial.set_outcome(v1::PROBE_OUTCOME_TOO_SLOW);
    trial.set_detail(StrCat("a copy ", measurement.name(), " runs at ", FigureText(best),
                            " MB/s, and probes.", to_host ? "host" : "device",
                            "_copy_floor_mb_s is ", floor));
    return;
  }
}

std::string NextStepAfter(v1::ProbeOutcome outcome) {
  switch (outcome) {
    case v1::PROBE_OUTCOME_NO_RUNTIME:
      return "`mlstack install pytorch` brings one, and `mlstack doctor` tells why one does not "
             "load";
    case v1::PROBE_OUTCOME_NO_PERMISSION:
      return "give /dev/kfd and the render nodes to the render group, with mode 0660; a daemon "
             "that "
             "is not root's must be in that group";
    case v1::PROBE_OUTCOME_NO_DEVICE:
      return "run `mlstack doctor`; this ROCm may be too old or too new for the card";
    case v1::PROBE_OUTCOME_NO_KERNEL:
      return "this ROCm may not support the card: try another --channel";
    case v1::PROBE_OUTCOME_NO_MEMORY:
      return "stop what fills the GPU (`mlstack gpus --processes`), and try again";
    case v1::PROBE_OUTCOME_WRONG_RESULT:
      return "undo any overclock or undervolt, and test with another ROCm; if it stays, have the "
             "card replaced";
    case v1::PROBE_OUTCOME_TOO_SLOW:
      return "see pcie_link in `mlstack health`, and try another --channel";
    case v1::PROBE_OUTCOME_HANG:
      return "see `journalctl -k -g amdgpu`, and reboot";
    case v1::PROBE_OUTCOME_TOO_HOT:
      return "check its fans and the airflow, or lower its power cap";
    default:
      return "see `journalctl -k -g amdgpu`, and run `mlstack doctor`";
  }
}

Status StatusOfRun(const v1::Run& run) {
  const auto& trials = run.trials();
  auto worst = std::ranges::find_if(
      trials, [](const v1::Trial& trial) { return !IsSound(trial) && !IsUntried(trial); });
  if (worst == trials.end()) worst = std::ranges::find_if(trials, IsUntried);
  if (worst == trials.end()) {
    if (std::ranges::count(trials, v1::PROBE_OUTCOME_PASS, &v1::Trial::outcome) > 0)
      return absl::OkStatus();
    return Failure(
        Reason::kNotFound,
        StrCat("nothing could be run", trials.empty() ? "" : ": " + TrialSummary(trials[0])),
        "see `mlstack bench --list`");
  }
  const size_t others = trials.size() - std::ranges::count_if(trials, IsSound) - 1;
  const std::string message =
      StrCat(TrialSummary(*worst), others > 0 ? StrCat("; ", others, " more did not pass") : "");
  return WithHint(IsUntried(*worst) ? Failure(Reason::kNotFound, message) : Failure(message),
                  worst->next_step());
}

}  // namespace mlstack::probes
