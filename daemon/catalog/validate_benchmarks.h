// Validates the catalog's benchmarks and its paths to the system's HIP runtimes.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Also fills in the benchmarks' defaults.
Status ValidateBenchmarks(Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
