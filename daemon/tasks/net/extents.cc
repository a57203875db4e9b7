#include "daemon/tasks/net/extents.h"

#include <algorithm>

namespace mlstack::tasks {

void Extents::Add(Range range) {
  if (range.begin >= range.end) return;
  const auto first = std::ranges::lower_bound(ranges_, range.begin, {}, &Range::end);
  auto last = first;
  for (; last != ranges_.end() && last->begin <= range.end; ++last) {
    range = {.begin = std::min(range.begin, last->begin), .end = std::max(range.end, last->end)};
  }
  ranges_.insert(ranges_.erase(first, last), range);
}

std::vector<Range> Extents::Missing(Range wanted) const {
  std::vector<Range> missing;
  for (const Range& have : ranges_) {
    const uint64_t end = std::min(have.begin, wanted.end);
    if (wanted.begin < end) missing.push_back({.begin = wanted.begin, .end = end});
    wanted.begin = std::max(wanted.begin, have.end);
  }
  if (wanted.begin < wanted.end) missing.push_back(wanted);
  return missing;
}

uint64_t Extents::Bytes() const {
  uint64_t bytes = 0;
  for (const Range& range : ranges_) bytes += range.size();
  return bytes;
}

}  // namespace mlstack::tasks
