// Uses seccomp to cut off the network for a worker that has no network namespace.
//
// Checks start servers and talk to them, so a worker needs TCP on loopback, but must not reach the
// machine's own services there. The worker cannot create Internet sockets itself. The supervisor
// hands it sockets that are bound to the loopback device, send with a TTL of 255 and accept no
// lower TTL. Such sockets can connect only to each other.
#pragma once

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace mlstack::jobs {

struct CallLimits {
  bool unix_sockets = false;
  // truncate(2), which early Landlock does not govern.
  bool truncation = false;
};

// Filters the system calls of this process and its descendants. Requires no_new_privs. Returns the
// descriptor on which requests for sockets arrive. If the kernel cannot forward requests, the
// descriptor is invalid and there is no TCP at all.
StatusOr<UniqueFd> RestrictCalls(const CallLimits& limits);

// Answers one request.
void GiveLoopbackSocket(int requests);

}  // namespace mlstack::jobs
