#pragma once

#include "daemon/health/judges/fault_log.h"

namespace mlstack::health {

// Remembers what a diagnostic found on the GPU at `pci`, whose fault log this is.
// A run that is not `complete` passes no level.
void RecordDiagnostic(const v1::Run& run, bool complete, const std::string& pci, int64_t time,
                      FaultLog& fault_log);

// What stands beside those faults.
v1::HealthCheck JudgeCompute(const stored::GpuRecord& record);

}  // namespace mlstack::health
