// The supervisor is the parent process of one worker. It confines the worker, waits for it, and
// kills whatever the worker leaves running.
#pragma once

#include "common/base/text.h"

namespace mlstack::jobs {

inline constexpr char kWorkerFlag[] = "--worker";

// Runs a built-in task in the confined child, and returns its exit status.
using TaskRunner = int (*)();

// The entry point of `mlstackd --worker`, which takes no arguments. Descriptor 4 holds a
// supervisor::Order. A child is confined as the order says, writes a byte to descriptor 5, and runs
// the command or the task. Returns only when every descendant is dead, so the daemon knows that
// nothing still writes to the worker's folder.
int SupervisorMain(const Strings& arguments, TaskRunner run_task);

}  // namespace mlstack::jobs
