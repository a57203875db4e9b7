// Applies only the bans of a signed catalog whose other contents cannot be used. A ban is a
// known-bad rule, a blocked tier or a `refuse` key.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Merges the bans in `file.bans`, and the blocked tiers in `file.tiers`, into the catalog. Nothing
// else is taken from them, and no block is lifted.
Status MergeBans(const CatalogFile& file, Catalog& catalog, base::Origins& origins);

// Drops each `on.NAME.refuse` whose channel is unknown, because only the unusable catalog defined
// it.
void DropStrayRefusals(Catalog& catalog);

}  // namespace mlstack::catalog
