// Keeps a generation from being activated if it lacks kernels for the GPUs that it is built for.
#pragma once

#include "daemon/catalog/catalog.h"
#include "daemon/jobs/job.h"
#include "daemon/store/store.h"

namespace mlstack::change {

// Refuses a linked generation that lacks GPU kernels for one of its targets, either in rocBLAS or
// in a package that cannot do without them (see NeedsOwnKernels). Other such packages get a notice.
// Packages that `previous` had for the same targets are not judged again.
Status CheckKernels(jobs::Workers& workers, const store::Store& store, const Catalog& catalog,
                    const v1::Generation& previous, const v1::Generation& generation,
                    jobs::Job& job);

}  // namespace mlstack::change
