// Builds the health report: runs the checks on each GPU, adds its remembered faults, and takes the
// worst result as the verdict.
#pragma once

#include "daemon/health/journal.h"
#include "daemon/health/judges/fault_log.h"
#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// Runs every check on one GPU. `gpu` and `card` are null for one that is gone.
v1::GpuHealth JudgeGpu(const v1::Gpu* gpu, const Card* card, LogState log, FaultLog& fault_log);

// Returns one result for each check that has a fault in `fault_log`.
std::vector<v1::HealthCheck> RememberedProblems(FaultLog& fault_log);

// Sets the machine's verdict and reason from those of its GPUs and its own checks.
void Conclude(v1::Health& health);

}  // namespace mlstack::health
