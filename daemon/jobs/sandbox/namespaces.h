// Creates the namespaces that a root daemon's worker runs in.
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

  // Runs the command line `bubblewrap`, which ends in "--". Gives up if `interrupt` becomes
  // readable. This process's next child then starts in the sandbox's PID namespace.
  Status Make(Strings bubblewrap, int interrupt);
  // Enters the remaining namespaces. Call this in the first child that is forked after Make.
  Status Join() const;
  // Kills bubblewrap, upon which the kernel kills every process in the sandbox.
  void Kill() const;

 private:
  pid_t bubblewrap_ = 0;
  // The shell exits when this pipe is closed.
  UniqueFd hold_;
  std::vector<std::pair<UniqueFd, int>> others_;
};

}  // namespace mlstack::jobs
