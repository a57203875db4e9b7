// The one place that decides which caller may make which RPC.
#pragma once

#include <google/protobuf/descriptor.h>

#include <functional>

#include "daemon/base/bus/caller.h"
#include "daemon/base/bus/polkit.h"
#include "mlstack/v1/access.pb.h"

namespace mlstack::service {

// Returns the `access` option, from proto/, of the RPC that takes this request. Each RPC has a
// request type of its own, so a handler cannot be checked against another's rule.
v1::Access AccessFor(const google::protobuf::Descriptor& request);

// Returns OK if the caller has this access. `ask` puts an action to polkit. A refusal is
// UNAUTHENTICATED where a password would do, and PERMISSION_DENIED otherwise.
Status Authorize(v1::Access access, const base::Caller& caller, uid_t daemon_uid,
                 const std::function<StatusOr<base::PolkitAnswer>(const std::string&)>& ask);

}  // namespace mlstack::service
