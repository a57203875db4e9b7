#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"

namespace mlstack {

// A PCI address as sysfs spells it, from one that may be in upper case or lack its domain, as
// lspci's do.
std::optional<std::string> ParsePciAddress(string_view written);

}  // namespace mlstack
