// The data files and scripts that the build embeds in the daemon.
#pragma once

#include <map>

#include "common/base/status.h"

namespace mlstack::base {

// Returns the text of every .toml, .py, .css and .ps1 file under daemon/, by relative path.
const std::map<string_view, string_view>& Resources();

inline std::string Resource(string_view path) { return std::string(Resources().at(path)); }

}  // namespace mlstack::base
