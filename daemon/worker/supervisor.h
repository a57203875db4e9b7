#pragma once

#include "common/text.h"

namespace mlstack {

inline constexpr char kWorkerFlag[] = "--worker";
inline constexpr char kKeepUser[] = "same";

// The entry of `mlstackd --worker IDENTITY FOLDER [COMMAND...]`, where IDENTITY is "same" or
// "uid,gid[,group...]". A child drops privilege and runs the command, or else the built-in task on
// standard input. This process returns only when every descendant is dead, so the daemon can then
// trust the worker's folder to hold still.
int SupervisorMain(const Strings& arguments);

}  // namespace mlstack
