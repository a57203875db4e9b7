#pragma once

#include <string>

namespace mlstack {

// Where a daemon keeps its things when its configuration does not say.
struct Locations {
  std::string config;
  std::string catalog_dir;
  std::string socket;
  std::string state_dir;
};

Locations SystemLocations();
// Under this user's XDG folders.
Locations UserLocations();
// The system's for root, else the user's.
Locations DefaultLocations();

bool RunsUnderSystemd();

}  // namespace mlstack
