// Finds the files that running programs use, so that `mlstack gc` leaves them alone.
#pragma once

#include <set>
#include <string>

namespace mlstack::store {

// Returns the paths below `folder` that any visible process runs, maps, has open or works in.
std::set<std::string> PathsInUse(const std::string& folder);

}  // namespace mlstack::store
