#pragma once

#include <string>
#include <vector>

#include "daemon/health/sysfs/inventory.h"

// WSL2 has neither amdgpu nor KFD. Its GPUs are Windows's, and only libdxcore can name them.

namespace mlstack {

class Workers;

// The ids are in lower-case hex.
struct Adapter {
  std::string pci;
  std::string vendor;
  std::string device;
  std::string revision;
  uint64_t memory_bytes = 0;
};

// None outside WSL2. The library is loaded in a worker.
StatusOr<std::vector<Adapter>> ListAdapters(const std::string& sysroot, Workers& workers);

// Each that ROCm supports there also gets a node, in the order in which Windows lists them.
void AddAdapters(const std::vector<Adapter>& adapters, const Catalog& catalog,
                 Inventory& inventory);

}  // namespace mlstack
