#pragma once

#include <google/protobuf/descriptor.h>

#include <functional>

#include "daemon/base/bus/caller.h"
#include "daemon/base/bus/polkit.h"
#include "mlstack/v1/access.pb.h"

namespace mlstack::service {

// The rule of the RPC that takes this request, from its `access` option in proto/. Each RPC has a
// request type of its own, so a handler cannot be checked against another's rule.
v1::Access AccessFor(const google::protobuf::Descriptor& request);

// The one place that decides who may do what. `ask` puts an action to polkit. It gives
// UNAUTHENTICATED where a password would do, and PERMISSION_DENIED otherwise.
Status Authorize(v1::Access access, const base::Caller& caller, uid_t daemon_uid,
                 const std::function<StatusOr<base::PolkitAnswer>(const std::string&)>& ask);

}  // namespace mlstack::service
