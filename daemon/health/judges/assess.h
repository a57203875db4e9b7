#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/health/judges/report.h"

namespace mlstack::health {

// By PCI address, besides the machine's own record.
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

// Forgets the faults of these GPUs, or of all, and those of them that are gone.
Status ClearFaults(const HealthConfig& config, const Evidence& evidence, const Strings& gpus,
                   string_view who, GpuRecords& records, Changes& changes);

}  // namespace mlstack::health
