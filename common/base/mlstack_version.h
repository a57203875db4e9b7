// The version of mlstack itself, and the hint to show when the daemon is too old.
#pragma once

namespace mlstack {

extern const char* const kVersion;

inline constexpr char kUpgradeDaemon[] =
    "upgrade the daemon, or if that is done, restart it: sudo systemctl restart mlstackd";

}  // namespace mlstack
