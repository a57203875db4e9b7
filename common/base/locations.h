// The default paths of a daemon's configuration, site catalog, socket and state.
#pragma once

#include <string>

namespace mlstack {

struct Locations {
  std::string config;
  std::string catalog_dir;
  std::string socket;
  std::string state_dir;
};

Locations SystemLocations();
// Returns paths under this user's XDG folders.
Locations UserLocations();
// Returns SystemLocations for root, and UserLocations for anyone else.
Locations DefaultLocations();

bool RunsUnderSystemd();

}  // namespace mlstack
