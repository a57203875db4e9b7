#pragma once

#include <string>

#include "daemon/base/worker_events.h"

namespace mlstack {

// Fetches a signed catalog.
Status RunGet(const std::string& url, const Emit& emit);

}  // namespace mlstack
