#pragma once

#include <vector>

#include "daemon/tasks/net/http.h"

namespace mlstack::tasks {

// The parts of a file that have arrived.
class Extents {
 public:
  void Add(Range range);
  // The parts of `wanted` that have not, in order.
  std::vector<Range> Missing(Range wanted) const;
  uint64_t Bytes() const;
  // In order, and none touching the next.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace mlstack::tasks
