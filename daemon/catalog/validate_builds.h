#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Of builds, patches, repairs, sets and system packages. It also fills in their defaults.
Status ValidateBuilds(Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
