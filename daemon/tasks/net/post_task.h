#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack {

Status RunPost(const worker::PostTask& task);

}  // namespace mlstack
