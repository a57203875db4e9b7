#pragma once

#include "common/base/status.h"
#include "common/base/unique_fd.h"

// Takes the network from a worker that has no network namespace.
//
// Checks start servers and talk to them, so a worker needs TCP on loopback, but must not reach the
// machine's own services there. It can make no Internet socket itself. The supervisor answers its
// requests with sockets that are bound to the loopback device, send with a TTL of 255 and accept no
// lower one. They can therefore connect only to their like.

namespace mlstack::jobs {

struct CallLimits {
  bool unix_sockets = false;
  // truncate(2), which early Landlock does not govern.
  bool truncation = false;
};

// Filters the calls of this process and its descendants. It needs no_new_privs. Gives the
// descriptor on which requests for sockets arrive, or none if the kernel cannot pass them on: then
// there is no TCP at all.
StatusOr<UniqueFd> RestrictCalls(const CallLimits& limits);

// Answers one request.
void GiveLoopbackSocket(int requests);

}  // namespace mlstack::jobs
