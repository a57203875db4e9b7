#pragma once

#include "common/base/unique_fd.h"
#include "daemon/base/bus/caller.h"
#include "daemon/service/wiring.h"

namespace mlstack {

// Call once, before the first session.
void InitGrpc();

// Serves gRPC on one accepted connection until the client leaves or `stop` becomes readable.
// Each connection has a server of its own, whose services hold the caller: gRPC offers no other
// sound way to tie a call to the process that made it.
void ServeSession(Context& context, UniqueFd connection, const Caller& caller, int stop);

}  // namespace mlstack
