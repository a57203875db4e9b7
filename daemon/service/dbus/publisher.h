// Keeps the daemon's objects on the system bus, from a thread of its own, whenever there is a bus.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "common/base/unique_fd.h"
#include "daemon/base/bus/connection.h"

namespace mlstack::service {

class Publisher {
 public:
  // When more signals than this wait for the bus, the oldest are dropped.
  static constexpr size_t kMostWaitingSignals = 256;

  Publisher();
  ~Publisher() { Stop(); }
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;

  // Both callbacks run on the publisher's thread. `on_read` runs when a client reads a property.
  void Start(std::string name, std::function<base::BusTree()> tree, std::function<void()> on_read);
  void Stop();

  // Says that the tree may have changed. `signals` are sent after the changed properties.
  void Announce(std::vector<base::BusSignal> signals = {});

 private:
  Status Publish(base::BusConnection& bus, const std::function<base::BusTree()>& tree);

  const UniqueFd changed_;
  const UniqueFd stop_;
  std::mutex mutex_;
  std::vector<base::BusSignal> signals_;
  std::thread thread_;
};

}  // namespace mlstack::service
