#pragma once

#include <functional>

#include "common/base/status.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::base {

// How a built-in worker reports to the daemon. Any thread may call it.
using Emit = std::function<void(const worker::Event&)>;

}  // namespace mlstack::base
