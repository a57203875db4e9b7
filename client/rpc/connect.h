#pragma once

#include <chrono>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace mlstack {

// Connects to the daemon at MLSTACK_SOCKET, else to the system's. On a machine without the
// service it may start one: root's on the system paths, anyone else's under their own folders.
// It waits for the daemon's first word, so that no request is left for a frozen one to find later.
StatusOr<UniqueFd> ConnectToDaemon(bool may_start, std::chrono::seconds patience);

// The error for a daemon that is frozen, or has gone.
Status NoAnswer(string_view why);

}  // namespace mlstack
