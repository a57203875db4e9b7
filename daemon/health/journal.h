// Follows the kernel's messages in the systemd journal, on a thread of its own, and keeps those
// that may be about a GPU.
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

class Journal {
 public:
  struct News {
    LogState state = LogState::kCatchingUp;
    std::vector<KernelLine> lines;
    // Where to go on from after a restart, once these lines are accounted for.
    std::string cursor;
  };

  // Reads the journal below `sysroot` from after `cursor`, or without one from the time `earliest`.
  // The reading thread calls `on_lines` when there are lines to take.
  Journal(std::string sysroot, std::string cursor, int64_t earliest,
          std::function<void()> on_lines);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  // Returns the lines that came since the last call. Waits up to `patience` for the reading thread
  // to catch up.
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
