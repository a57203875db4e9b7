#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack {

// It also fills in their defaults.
Status ValidateBenchmarks(Catalog& catalog, const Origins& origins);

}  // namespace mlstack
