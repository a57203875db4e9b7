// Makes a user's venv over a generation of a stack, for `mlstack venv` and `mlstack app`.
#pragma once

#include "client/rpc/daemon.h"

namespace mlstack {

// Returns the canonical form of `path`, by which a lease names the venv there.
StatusOr<std::string> VenvFolder(const std::string& path);

// Returns the stack under the venv, or "" if mlstack did not make the venv.
std::string StackUnder(const std::string& folder);

// Makes the venv or moves it to this generation, and takes a lease for it. Returns the exit status.
StatusOr<int> MakeVenv(Daemon& daemon, const v1::Launch& launch, const std::string& folder);

}  // namespace mlstack
