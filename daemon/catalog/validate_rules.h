// Validates the catalog's diagnoses and rules, which `doctor` and `explain` use.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

Status ValidateRules(const Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
