// The executable mlstack-probe, which tests GPUs. It is embedded in the daemon, so the two can
// never differ in version.
#pragma once

#include "common/base/status.h"

namespace mlstack::probes {

string_view ProbeProgram();

}  // namespace mlstack::probes
