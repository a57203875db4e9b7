// Lets polkit ask for a password on this terminal. The password never passes through mlstack.
#pragma once

#include <sys/types.h>

#include <memory>

#include "common/base/status.h"

namespace mlstack {

// Runs pkttyagent for as long as the object lives.
class PasswordAgent {
 public:
  static StatusOr<std::unique_ptr<PasswordAgent>> Start();
  ~PasswordAgent();
  PasswordAgent(const PasswordAgent&) = delete;
  PasswordAgent& operator=(const PasswordAgent&) = delete;

 private:
  explicit PasswordAgent(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

}  // namespace mlstack
