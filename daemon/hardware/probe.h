#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack {

enum class Sensors : uint8_t { kSkip, kRead };

// Describes the machine below `sysroot`. It cannot fail: what cannot be read is absent.
v1::Machine ProbeMachine(const std::string& sysroot, const Catalog& catalog, Sensors sensors);

// "Radeon RX 7900 XTX (gfx1100, 0000:03:00.0)".
std::string Describe(const v1::Gpu& gpu);

}  // namespace mlstack
