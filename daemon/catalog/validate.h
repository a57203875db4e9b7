#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Whether this may name a stack, a channel or a component. Such a name is safe as a file name.
bool IsIdentifier(string_view name);
inline constexpr char kIdentifierRule[] =
    "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit";

// Of components that depend on each other. The code that follows such a chain recurses.
inline constexpr size_t kLongestChain = 64;

bool InstallsNothing(const catalog::Component& component);

// Puts references into lower case, and fills in defaults.
void Normalize(Catalog& catalog);

// The first thing that is wrong, with its file and line.
Status Validate(const Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
