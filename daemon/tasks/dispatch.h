// The entry to the code in this folder, all of which runs in a worker: without privilege, and
// inside the sandbox. Only main.cc may include it.
#pragma once

namespace mlstack::tasks {

// Runs the worker::Task on standard input, writes its events to standard output, and returns the
// exit status.
int RunBuiltinTask();

}  // namespace mlstack::tasks
