// Watches the sensors while probes load a GPU: records samples of the stress test, and detects
// overheating.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/health/monitor.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Adds the readings of the load's GPU in `snapshot` as a sample, taken `seconds` into the stress
// test.
void AddLoadSample(const health::Snapshot& snapshot, double seconds, v1::Load& load);

// A card slows itself down at its critical limit. One that stays above it cannot be cooled that
// way, and the kernel powers the machine off at the emergency limit.
class HeatGuard {
 public:
  // Returns the reason if work on the card must stop. Call it every second.
  std::optional<std::string> Alarm(const health::Snapshot& snapshot, const std::string& pci);

 private:
  std::map<std::string, int> readings_above_;
};

}  // namespace mlstack::probes
