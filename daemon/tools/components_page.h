#pragma once

#include <string>

#include "daemon/catalog/catalog.h"

namespace mlstack {

// "wheels", "source", "cmake", "overlay", "app" or "system".
std::string KindOf(const catalog::Component& component);

// docs/components.md.
std::string ComponentsPage(const Catalog& catalog);

}  // namespace mlstack
