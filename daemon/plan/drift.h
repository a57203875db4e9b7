#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::plan {

// What stands between an installed PyTorch and this machine's GPUs as they are now, each with the
// command that mends it.
Strings GpuDrift(const Catalog& catalog, const v1::Generation& generation,
                 const v1::Machine& machine);

}  // namespace mlstack::plan
