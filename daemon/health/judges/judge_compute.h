#pragma once

#include "daemon/health/judges/logbook.h"

namespace mlstack {

// Remembers what a diagnostic found on the GPU at `pci`, whose logbook this is.
// A run that is not `complete` passes no level.
void RecordDiagnostic(const v1::Run& run, bool complete, const std::string& pci, int64_t time,
                      Logbook& book);

// What stands beside those faults.
v1::HealthCheck JudgeCompute(const stored::GpuRecord& record);

}  // namespace mlstack
