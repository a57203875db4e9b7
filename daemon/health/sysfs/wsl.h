// Finds the GPUs under WSL2, which has neither amdgpu nor KFD. The GPUs belong to Windows, and only
// libdxcore can list them.
#pragma once

#include <string>
#include <vector>

#include "daemon/health/sysfs/inventory.h"
#include "daemon/jobs/workers.h"
#include "mlstack/internal/report.pb.h"

namespace mlstack::health {

using report::Adapter;

// Returns no adapters outside WSL2. libdxcore is loaded in a worker, not in the daemon.
StatusOr<std::vector<Adapter>> ListAdapters(const std::string& sysroot, jobs::Workers& workers);

// Adds the AMD adapters to `inventory`. Each one that ROCm supports under WSL2 also gets a KfdNode,
// in the order in which Windows lists them.
void AddAdapters(const std::vector<Adapter>& adapters, const Catalog& catalog,
                 Inventory& inventory);

}  // namespace mlstack::health
