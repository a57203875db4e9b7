// The set of byte ranges of a download that have arrived.
#pragma once

#include <vector>

#include "daemon/tasks/net/http.h"

namespace mlstack::tasks {

class Extents {
 public:
  void Add(Range range);
  // Returns the parts of `wanted` that have not arrived, in order.
  std::vector<Range> Missing(Range wanted) const;
  uint64_t Bytes() const;
  // In order, and none touching the next.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace mlstack::tasks
