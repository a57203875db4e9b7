#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/base/unique_fd.h"
#include "daemon/health/judges/kernel_lines.h"

namespace mlstack::health {

enum class LogState : uint8_t { kCatchingUp, kFollowed, kUnavailable };

// Follows the kernel's messages in the systemd journal below a sysroot, on a thread of its own.
class Journal {
 public:
  struct News {
    LogState state = LogState::kCatchingUp;
    std::vector<KernelLine> lines;
    // Where to go on from after a restart, once these lines are accounted for.
    std::string cursor;
  };

  // It begins after `cursor`, or else at the time `earliest`. `on_lines` is called on its thread
  // when there are lines to take.
  Journal(std::string sysroot, std::string cursor, int64_t earliest,
          std::function<void()> on_lines);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  // The driver's lines since the last call. It waits up to `patience` to have the very latest.
  News Take(std::chrono::milliseconds patience);

 private:
  void Follow(const std::string& sysroot, int64_t earliest);

  const std::function<void()> on_lines_;
  const UniqueFd wake_;
  std::mutex mutex_;
  std::condition_variable read_;
  News news_;
  uint64_t asked_ = 0;
  uint64_t answered_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace mlstack::health
