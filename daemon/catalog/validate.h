// Normalizes a merged catalog, and validates its channels, components, targets, known-bad rules and
// kernel faults.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/catalog.h"

namespace mlstack::catalog {

// Whether `name` is valid for a stack, a channel or a component. Such a name is safe as a file
// name.
bool IsIdentifier(string_view name);
inline constexpr char kIdentifierRule[] =
    "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit";

// The limit on a chain of dependencies between components, since the code that follows one
// recurses.
inline constexpr size_t kLongestChain = 64;

bool InstallsNothing(const catalog::Component& component);

// Puts references into lower case, and fills in defaults.
void Normalize(Catalog& catalog);

// Returns the first error, with its file and line.
Status Validate(const Catalog& catalog, const base::Origins& origins);

}  // namespace mlstack::catalog
