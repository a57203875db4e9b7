#pragma once

#include <sys/types.h>

#include <cstdint>

namespace mlstack::base {

// Who is at the other end of a connection, as the kernel told when it was accepted.
struct Caller {
  uid_t uid = 0;
  // 0 for a process that is outside the daemon's PID namespace, or already gone.
  pid_t pid = 0;
  // Tells the process from a later one with its pid.
  uint64_t start_time = 0;
};

}  // namespace mlstack::base
