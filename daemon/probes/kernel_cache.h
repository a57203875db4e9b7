#pragma once

#include <string>

#include "common/base/status.h"

namespace mlstack::probes {

// Copies into `cache` the kernels that a probe, now dead, compiled into `scratch`. A worker can
// write only there. The cache keeps a bounded number.
Status KeepCompiledKernels(const std::string& scratch, const std::string& cache);

}  // namespace mlstack::probes
