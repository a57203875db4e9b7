#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/internal/catalog.pb.h"

namespace mlstack::catalog {

// The file's new text. It is refused unless `text` has the patch's hash, and holds its `old` once.
StatusOr<std::string> Patched(const catalog::Patch& patch, std::string text);

}  // namespace mlstack::catalog
