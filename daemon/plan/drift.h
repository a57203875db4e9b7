// Notices when the machine has a GPU that the installed PyTorch was not built for.
#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::plan {

// Returns a notice for each such GPU target, with the command that rebuilds the stack for it.
Strings GpuDrift(const Catalog& catalog, const v1::Generation& generation,
                 const v1::Machine& machine);

}  // namespace mlstack::plan
