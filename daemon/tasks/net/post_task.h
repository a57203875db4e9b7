// The worker task that sends a JSON body by HTTP POST, for telemetry.
#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

Status RunPost(const worker::PostTask& task);

}  // namespace mlstack::tasks
