// Checks the catalog's substitutes and its [projects] table, which `mlstack sync` uses.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Also puts the names in their normal form.
Status ValidateProjects(Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
