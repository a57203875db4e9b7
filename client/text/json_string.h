// Reads one string from a JSON file that may be damaged.
#pragma once

#include "common/base/text.h"

namespace mlstack {

// Returns the string at a JSON pointer such as "/recipe/channel", or "" if there is none.
std::string JsonStringAt(const std::string& document, const char* pointer);

}  // namespace mlstack
