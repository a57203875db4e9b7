#include "daemon/base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

namespace mlstack::base {

size_t Cores(size_t most) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return most;
  return std::clamp<size_t>(CPU_COUNT(&allowed), 1, most);
}

Status ParallelFor(size_t count, size_t threads,
                   const std::function<Status(size_t, size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  Status first_failure;
  const auto run = [&](size_t thread) {
    for (size_t index = next++; index < count; index = next++) {
      if (const Status status = work(index, thread); !status.ok()) {
        next = count;
        const std::lock_guard lock(mutex);
        first_failure.Update(status);
      }
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t thread = 1; thread < std::min(threads, count); ++thread) {
      others.emplace_back(run, thread);
    }
    run(0);
  }
  return first_failure;
}

}  // namespace mlstack::base
