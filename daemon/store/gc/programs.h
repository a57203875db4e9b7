#pragma once

#include <set>
#include <string>

namespace mlstack::store {

// The paths below `folder` that any visible process runs, has mapped, has open or works in.
std::set<std::string> PathsInUse(const std::string& folder);

}  // namespace mlstack::store
