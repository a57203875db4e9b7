#pragma once

#include <string>
#include <vector>

#include "daemon/health/sysfs/inventory.h"
#include "daemon/jobs/workers.h"
#include "mlstack/internal/report.pb.h"

// WSL2 has neither amdgpu nor KFD. Its GPUs are Windows's, and only libdxcore can name them.

namespace mlstack::health {

using report::Adapter;

// None outside WSL2. The library is loaded in a worker.
StatusOr<std::vector<Adapter>> ListAdapters(const std::string& sysroot, jobs::Workers& workers);

// Each that ROCm supports there also gets a node, in the order in which Windows lists them.
void AddAdapters(const std::vector<Adapter>& adapters, const Catalog& catalog,
                 Inventory& inventory);

}  // namespace mlstack::health
