#pragma once

#include "common/base/status.h"

namespace mlstack::probes {

// The executable mlstack-probe. The daemon carries it, so the two can never differ in version.
string_view ProbeProgram();

}  // namespace mlstack::probes
