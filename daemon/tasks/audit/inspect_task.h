// The worker task that reads packages' binaries to find which GPU targets they have kernels for,
// and which libraries they need.
#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

Status RunInspect(const worker::InspectTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
