#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// The tables of `doctor` and `explain`.
Status ValidateRules(const Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
