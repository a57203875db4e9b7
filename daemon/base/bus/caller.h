// Identifies the client process at the other end of a connection to the daemon.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace mlstack::base {

// The peer's credentials, as the kernel reported them when the connection was accepted.
struct Caller {
  uid_t uid = 0;
  // 0 for a process that is outside the daemon's PID namespace, or already gone.
  pid_t pid = 0;
  // Distinguishes the process from a later one that reuses its pid.
  uint64_t start_time = 0;
};

}  // namespace mlstack::base
