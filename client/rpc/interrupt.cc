#include "client/rpc/interrupt.h"

#include <semaphore.h>

namespace mlstack {
namespace {

// Posting a semaphore is among the few things that a signal handler may do.
sem_t wake;  // NOLINT(*-non-const-global-variables)

extern "C" void OnSignal(int /*signal*/) { ::sem_post(&wake); }

}  // namespace

InterruptWatch::InterruptWatch(std::function<void()> on_interrupt) {
  ::sem_init(&wake, 0, 0);
  struct sigaction action{};
  action.sa_handler = OnSignal;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  ::sigaction(SIGINT, &action, &before_);
  thread_ = std::jthread([callback = std::move(on_interrupt)](const std::stop_token& stop) {
    while (::sem_wait(&wake) != 0) {
    }
    if (!stop.stop_requested()) callback();
  });
}

InterruptWatch::~InterruptWatch() {
  ::sigaction(SIGINT, &before_, nullptr);
  thread_.request_stop();
  ::sem_post(&wake);
}

}  // namespace mlstack
