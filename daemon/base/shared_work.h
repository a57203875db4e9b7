// Lets concurrent callers share one run of an expensive function without getting a stale result.
#pragma once

#include <absl/cleanup/cleanup.h>

#include <condition_variable>
#include <memory>
#include <mutex>

namespace mlstack::base {

// Each caller gets the result of a run that began after its call. Only one run happens at a time,
// and callers that arrive during a run share the next one, so none waits for more than two runs.
template <typename T>
class SharedWork {
 public:
  template <typename Work>
  std::shared_ptr<const T> Get(const Work& work) {
    std::unique_lock lock(mutex_);
    const uint64_t wanted = begun_ + 1;
    ended_.wait(lock, [&] { return !running_ || result_run_ >= wanted; });
    if (result_run_ >= wanted) return result_;
    running_ = true;
    const uint64_t run = ++begun_;
    lock.unlock();
    const absl::Cleanup end = [&] {
      if (!lock.owns_lock()) lock.lock();
      running_ = false;
      ended_.notify_all();
    };
    std::shared_ptr<const T> result = work();
    lock.lock();
    result_run_ = run;
    return result_ = std::move(result);
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool running_ = false;
  uint64_t begun_ = 0;
  uint64_t result_run_ = 0;
  std::shared_ptr<const T> result_;
};

}  // namespace mlstack::base
