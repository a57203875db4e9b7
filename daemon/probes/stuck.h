#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/base/unique_fd.h"

namespace mlstack::probes {

// The GPUs on which a process could not be killed. Another would only join it. For the jobs'
// thread.
class StuckGpus {
 public:
  // `output` is the pipe that the process holds open.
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
