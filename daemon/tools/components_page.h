#pragma once

#include <string>

#include "daemon/catalog/catalog.h"

namespace mlstack::tools {

// docs/components.md.
std::string ComponentsPage(const Catalog& catalog);

}  // namespace mlstack::tools
