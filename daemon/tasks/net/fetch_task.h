#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

// Downloads the packages over several connections. It reports progress, and each file as soon as
// its hash is checked, so that unpacking need not wait for the rest.
Status RunFetch(const worker::FetchTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
