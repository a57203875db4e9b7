#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack {

// Of builds, patches, repairs, sets and system packages. It also fills in their defaults.
Status ValidateRecipes(Catalog& catalog, const Origins& origins);

}  // namespace mlstack
