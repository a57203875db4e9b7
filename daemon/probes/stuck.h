// Remembers the GPUs on which a process is stuck in the driver and cannot be killed. No new process
// is started on them, since it would get stuck too.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/base/unique_fd.h"

namespace mlstack::probes {

// Only the job thread may use it.
class StuckGpus {
 public:
  // `output` is a pipe that the process holds open. The GPU counts as stuck until the pipe closes.
  void Add(const std::string& pci, const std::shared_ptr<UniqueFd>& output) {
    pipes_[pci] = output;
  }

  bool Has(const std::string& pci);

 private:
  std::map<std::string, std::shared_ptr<UniqueFd>> pipes_;
};

inline constexpr char kStillStuck[] = "an earlier probe is still stuck in the driver";
inline constexpr char kUnkillable[] = ", and it cannot be killed";

}  // namespace mlstack::probes
