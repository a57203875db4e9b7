// Parses PCI addresses as people write them.
#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"

namespace mlstack {

// Returns the address as sysfs spells it. The input may be in upper case, or lack its domain as in
// lspci's output.
std::optional<std::string> ParsePciAddress(string_view written);

}  // namespace mlstack
