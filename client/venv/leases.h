// Keeps leases in step with the user's venvs. A lease stops gc from removing the generation under a
// venv. The daemon never opens a venv, so the client finds out which venvs were moved or deleted.
#pragma once

#include "client/rpc/daemon.h"

namespace mlstack {

inline constexpr char kVenvMarker[] = "mlstack-venv.json";

struct ReleaseOptions {
  bool dry_run = false;
  // Whether to report each venv that is not at its path but still keeps its generation.
  bool names_missing = true;
};

// Ends the leases of the venvs that are known to be deleted, and no others.
Status ReleaseDeletedVenvs(Daemon& daemon, ReleaseOptions options);

Status ReleaseVenv(Daemon& daemon, const std::string& folder);

// Call this before `folder` gets a lease. An earlier venv at that path may have been moved, so its
// lease passes to a new holder.
Status SetAsideMovedVenv(Daemon& daemon, const std::string& folder);

// Call this after `folder` has got a lease. It gives the venv a Witness, and ends the venv's leases
// under its earlier paths.
Status TrackVenv(Daemon& daemon, const std::string& folder);

}  // namespace mlstack
