// Keeps the GPU kernels that a probe compiled, so that later probes need not compile them again.
#pragma once

#include <string>

#include "common/base/status.h"

namespace mlstack::probes {

// Copies the kernels from `scratch`, the only folder that the probe could write to, into `cache`,
// which holds a bounded number. The probe must have exited.
Status KeepCompiledKernels(const std::string& scratch, const std::string& cache);

}  // namespace mlstack::probes
