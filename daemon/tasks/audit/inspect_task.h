#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

Status RunInspect(const worker::InspectTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
