// A ring of packets that the runtime writes and a thread of the driver serves. The thread polls the
// ring's write pointer, since a doorbell here is plain memory.
#pragma once

#include <linux/kfd_ioctl.h>

#include <chrono>
#include <stop_token>
#include <thread>

#include "tests/virtual_gpu/topology.h"

namespace virtual_gpu {

struct Queue {
  const kfd_ioctl_create_queue_args& args;
  const Gpu& gpu;
  std::stop_token destroyed;

  // Returns false if the runtime destroyed the queue first.
  template <typename Condition>
  bool WaitUntil(Condition condition) const {
    constexpr int kQuickPolls = 200;
    for (int polls = 0; !destroyed.stop_requested(); polls += polls < kQuickPolls ? 1 : 0) {
      if (condition()) return true;
      std::this_thread::sleep_for(std::chrono::microseconds(polls < kQuickPolls ? 20 : 1000));
    }
    return false;
  }

  // Does no more work, as a hung or faulted queue does.
  void Stall() const {
    WaitUntil([] { return false; });
  }
};

// Each returns when the queue is destroyed.
void ServeComputeQueue(const Queue& queue);
void ServeCopyQueue(const Queue& queue);

}  // namespace virtual_gpu
