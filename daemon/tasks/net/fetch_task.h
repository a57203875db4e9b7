// The worker task that downloads packages, over several connections.
#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

// Reports progress, and each file as soon as its hash is checked, so that unpacking need not wait
// for the rest.
Status RunFetch(const worker::FetchTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
