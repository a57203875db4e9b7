// The callback through which a task reports to the daemon from a worker, which is the sandboxed
// child process that runs the task.
#pragma once

#include <functional>

#include "common/base/status.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::base {

// Any thread may call an Emit.
using Emit = std::function<void(const worker::Event&)>;

}  // namespace mlstack::base
