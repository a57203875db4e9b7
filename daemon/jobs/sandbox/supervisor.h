#pragma once

#include "common/base/text.h"

namespace mlstack::jobs {

inline constexpr char kWorkerFlag[] = "--worker";

// Runs a built-in task in the confined child, and returns its exit status.
using TaskRunner = int (*)();

// The entry of `mlstackd --worker`, which takes no arguments. Descriptor 4 holds a
// supervisor::Order. A child is confined as that says, writes a byte to descriptor 5, and runs the
// command or the task. This process returns only when every descendant is dead, so the daemon can
// then trust the worker's folder to hold still.
int SupervisorMain(const Strings& arguments, TaskRunner run_task);

}  // namespace mlstack::jobs
