#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::store {

// The root of the system's ROCm of this release, such as "7.2", or of any `other`, or "".
std::string SystemSdk(const Catalog& catalog, const std::string& rocm, bool other = false);

// Where a build gets its compiler: from these wheels, else from the system's ROCm at `root`.
struct Sdk {
  Strings requirements;
  std::string root;
};
StatusOr<Sdk> FindSdk(const Catalog& catalog, const v1::Recipe& recipe);

// What a worker must see to run a generation's programs.
Strings FoldersToRun(const Catalog& catalog, const v1::Generation& generation);

}  // namespace mlstack::store
