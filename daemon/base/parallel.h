#pragma once

#include <cstddef>
#include <functional>

#include "common/base/status.h"

namespace mlstack::base {

// The cores that this process may use, but no more than `most`.
size_t Cores(size_t most);

// Calls `work(index, thread)` for each index below `count`, in order, on up to `threads` threads.
// After a failure no further call starts, and the first failure is returned.
Status ParallelFor(size_t count, size_t threads, const std::function<Status(size_t, size_t)>& work);

}  // namespace mlstack::base
