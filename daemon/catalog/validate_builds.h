// Validates the catalog's source builds, patches, repairs, sets of components, system package sets
// and repositories.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Also normalizes those tables and fills in their defaults.
Status ValidateBuilds(Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
