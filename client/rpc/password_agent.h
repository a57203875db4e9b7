#pragma once

#include <sys/types.h>

#include <memory>

#include "common/base/status.h"

namespace mlstack {

// polkit's own prompt on this terminal, for as long as the object lives. The password goes to
// polkit, and never through mlstack.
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
