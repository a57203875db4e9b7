#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack {

Status RunInspect(const worker::InspectTask& task, const Emit& emit);

}  // namespace mlstack
