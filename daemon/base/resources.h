#pragma once

#include <map>

#include "common/base/status.h"

namespace mlstack::base {

// The text of every .toml and .py file under daemon/, by its path from there.
const std::map<string_view, string_view>& Resources();

inline std::string Resource(string_view path) { return std::string(Resources().at(path)); }

}  // namespace mlstack::base
