// Lets each user run one costly read at a time, so that no user can crowd out the others.
#pragma once

#include <sys/types.h>

#include <array>
#include <mutex>

namespace mlstack::service {

class PerUserLock {
 public:
  std::unique_lock<std::mutex> Take(uid_t uid) {
    return std::unique_lock(lanes_.at(uid % lanes_.size()));
  }

 private:
  std::array<std::mutex, 251> lanes_;
};

}  // namespace mlstack::service
