// The `compute` health check, which turns the results of `mlstack diag` into faults.
#pragma once

#include "daemon/health/judges/fault_log.h"

namespace mlstack::health {

// Records in `fault_log` what a diagnostic found on the GPU at `pci`. A run that is not `complete`
// passes no level.
void RecordDiagnostic(const v1::Run& run, bool complete, const std::string& pci, int64_t time,
                      FaultLog& fault_log);

// Reports the last level that the GPU passed. Failures show as faults instead.
v1::HealthCheck JudgeCompute(const stored::GpuRecord& record);

}  // namespace mlstack::health
