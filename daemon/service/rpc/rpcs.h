// The table of the daemon's RPCs, which connects each one to the code that answers it.
#pragma once

#include "common/base/unique_fd.h"
#include "daemon/base/bus/caller.h"

namespace mlstack::service {

class Wiring;

// Call once, before the first session.
void InitGrpc();

// Serves gRPC on one accepted connection until the client leaves or `stop` becomes readable.
// Each connection has a server of its own, whose services hold the caller: gRPC offers no other
// sound way to tie a call to the process that made it.
void ServeSession(Wiring& parts, UniqueFd connection, const base::Caller& caller, int stop);

}  // namespace mlstack::service
