#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack {

// The tables of `doctor` and `explain`.
Status ValidateRules(const Catalog& catalog, const Origins& origins);

}  // namespace mlstack
