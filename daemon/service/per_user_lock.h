#pragma once

#include <sys/types.h>

#include <array>
#include <mutex>

namespace mlstack::service {

// Lets each user have one costly read going at a time, so that another user's waits for at most
// one of them.
class PerUserLock {
 public:
  std::unique_lock<std::mutex> Take(uid_t uid) {
    return std::unique_lock(lanes_.at(uid % lanes_.size()));
  }

 private:
  std::array<std::mutex, 251> lanes_;
};

}  // namespace mlstack::service
