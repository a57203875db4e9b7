// One round of health assessment: updates the GPUs' stored records from the latest scan and kernel
// log, and gives each GPU and the machine a verdict (pass, warn, unknown or fail).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/health/judges/report.h"

namespace mlstack::health {

// Keyed by PCI address, or by kMachineRecord for the machine's own record.
using GpuRecords = std::map<std::string, stored::GpuRecord>;

struct Evidence {
  const Inventory& inventory;
  std::vector<KernelReport> reports;
  LogState log = LogState::kUnavailable;
  int64_t time = 0;
  int64_t uptime = 0;
};

// Brings the records up to date with the evidence, and judges the machine.
v1::Health Assess(const HealthConfig& config, const Evidence& evidence, GpuRecords& records,
                  Changes& changes);

// Clears the faults of the given GPUs, or of all if `gpus` is empty. A GPU among them that is gone
// is forgotten altogether.
Status ClearFaults(const HealthConfig& config, const Evidence& evidence, const Strings& gpus,
                   string_view who, GpuRecords& records, Changes& changes);

}  // namespace mlstack::health
