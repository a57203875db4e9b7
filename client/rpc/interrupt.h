// Catches Ctrl-C, so that a job can be cancelled before the program ends.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace mlstack {

// While the object lives, the first Ctrl-C calls `on_interrupt` on another thread, and a second one
// ends the program. Only one object may exist at a time.
class InterruptWatch {
 public:
  explicit InterruptWatch(std::function<void()> on_interrupt);
  ~InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

 private:
  struct sigaction before_{};
  std::jthread thread_;
};

}  // namespace mlstack
