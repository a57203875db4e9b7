#pragma once

#include "daemon/service/wiring.h"

namespace mlstack {

// Refuses a linked generation that lacks GPU kernels for one of its targets, either in rocBLAS or
// in a package that cannot do without them (see NeedsOwnKernels). Other such packages get a notice.
// Packages that `previous` had for the same targets are not judged again.
Status CheckKernels(Context& context, const Catalog& catalog, const v1::Generation& previous,
                    const v1::Generation& generation, Job& job);

}  // namespace mlstack
