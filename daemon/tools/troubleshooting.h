#pragma once

#include "daemon/catalog/catalog.h"

namespace mlstack::tools {

// docs/troubleshooting.md: the catalog's diagnoses, in Markdown.
std::string TroubleshootingPage(const Catalog& catalog);

}  // namespace mlstack::tools
