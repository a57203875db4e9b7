#pragma once

#include <string>

#include "daemon/net/http.h"
#include "daemon/worker/events.h"

namespace mlstack {

// The indexes that may serve `name`, in the order to ask them. An owned name has only the
// channel's.
Strings IndexesFor(const worker::Routing& routing, const std::string& name);

// The page of the first such index that has the project. An index that cannot be reached is an
// error, never a reason to ask the next.
StatusOr<worker::Listing> FetchListing(Http& http, const worker::Routing& routing,
                                       const std::string& name);

Status RunList(const worker::ListTask& task, const Emit& emit);

}  // namespace mlstack
