#pragma once

#include <sys/types.h>

#include <vector>

#include "common/base/text.h"
#include "common/base/unique_fd.h"

namespace mlstack::jobs {

// A sandbox that root has bubblewrap make around an idle shell, for a worker to join from outside.
// bubblewrap cannot start the worker itself: Ubuntu's AppArmor profile denies its children every
// capability, so they could not change user.
class Namespaces {
 public:
  Namespaces() = default;
  Namespaces(const Namespaces&) = delete;
  Namespaces& operator=(const Namespaces&) = delete;

  // `bubblewrap` ends in "--". It gives up if `interrupt` becomes readable. This process's next
  // child is then born in the sandbox's PID namespace.
  Status Make(Strings bubblewrap, int interrupt);
  // For that child.
  Status Join() const;
  // The kernel then kills every process in it.
  void Kill() const;

 private:
  pid_t bubblewrap_ = 0;
  // The shell waits for this pipe to end.
  UniqueFd hold_;
  std::vector<std::pair<UniqueFd, int>> others_;
};

}  // namespace mlstack::jobs
