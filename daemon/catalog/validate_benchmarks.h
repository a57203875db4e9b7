#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// It also fills in their defaults.
Status ValidateBenchmarks(Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
