#pragma once

#include <string>

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

// Fetches a signed catalog.
Status RunGet(const std::string& url, const base::Emit& emit);

}  // namespace mlstack::tasks
