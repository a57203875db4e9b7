// Applies one of the catalog's patches to a file of a package.
#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/internal/catalog.pb.h"

namespace mlstack::catalog {

// Returns the patched text. Fails unless `text` has the patch's hash and holds its `old` text
// exactly once.
StatusOr<std::string> Patched(const catalog::Patch& patch, std::string text);

}  // namespace mlstack::catalog
