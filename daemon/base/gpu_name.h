// How messages name a GPU.
#pragma once

#include "common/base/status.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::base {

// Such as "Radeon RX 7900 XTX (gfx1100, 0000:03:00.0)".
inline std::string DescribeGpu(const v1::Gpu& gpu) {
  const std::string details =
      StrCat(gpu.gfx(), gpu.has_gfx() && !gpu.pci().empty() ? ", " : "", gpu.pci());
  return StrCat(gpu.name(), " (", details, ")");
}

}  // namespace mlstack::base
