// Runs a loop on several threads.
#pragma once

#include <cstddef>
#include <functional>

#include "common/base/status.h"

namespace mlstack::base {

// Returns the number of cores that this process may use, up to `most`.
size_t Cores(size_t most);

// Calls `work(index, thread)` for each index below `count`, in order, on up to `threads` threads.
// After a failure no further call starts, and the first failure is returned.
Status ParallelFor(size_t count, size_t threads, const std::function<Status(size_t, size_t)>& work);

}  // namespace mlstack::base
