#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Adds what `file.bans` forbid to the catalog, with the blocks among `file.tiers`. It takes nothing
// else from them, and lifts no block.
Status MergeBans(const CatalogFile& file, Catalog& catalog, base::Origins& origins);

// Drops each `on.NAME.refuse` for a channel that went with the rest of its catalog.
void DropStrayRefusals(Catalog& catalog);

}  // namespace mlstack::catalog
