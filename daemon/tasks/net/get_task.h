// The worker task that fetches one small text, such as a signed catalog, and sends it to the
// daemon.
#pragma once

#include <string>

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

Status RunGet(const std::string& url, const base::Emit& emit);

}  // namespace mlstack::tasks
