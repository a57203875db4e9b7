#pragma once

#include "client/rpc/daemon.h"

// A lease names a venv by its path, which the daemon never opens. So it is the client that finds
// out what became of its user's venvs, by their witnesses (client/venv/witness.h).

namespace mlstack::cli {

inline constexpr char kVenvMarker[] = "mlstack-venv.json";

struct Sweep {
  bool dry_run = false;
  // Tell of the venvs that are not at their path, and keep their generation all the same.
  bool names_missing = true;
};

// Ends the leases of the venvs that are known to be deleted, and no others.
Status ReleaseDeletedVenvs(Daemon& daemon, Sweep sweep);

Status ReleaseVenv(Daemon& daemon, const std::string& folder);

// Before `folder` gets a lease. An earlier venv of that path may live on under another name, so its
// lease goes to a holder of its own.
Status SetAsideMovedVenv(Daemon& daemon, const std::string& folder);

// After `folder` has got a lease. Gives it a witness, and ends its leases under earlier paths.
Status AdoptVenv(Daemon& daemon, const std::string& folder);

}  // namespace mlstack::cli
