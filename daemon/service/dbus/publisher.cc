#include "daemon/service/dbus/publisher.h"

#include <sys/eventfd.h>

#include "daemon/base/log.h"

namespace mlstack::service {

Publisher::Publisher()
    : changed_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), stop_(::eventfd(0, EFD_CLOEXEC)) {}

void Publisher::Start(std::string name, std::function<base::BusTree()> tree,
                      std::function<void()> on_read) {
  thread_ = std::thread([this, name = std::move(name), tree = std::move(tree),
                         on_read = std::move(on_read)] {
    constexpr int kFirstPause = 100;
    constexpr int kPauseWithoutBus = 4000;
    constexpr int kPauseWhenRefused = 30'000;
    std::string complaint;
    pollfd stop{.fd = stop_.get(), .events = POLLIN};
    for (int pause = 0; ::poll(&stop, 1, pause) <= 0;) {
      const auto bus = base::BusConnection::Open(name, tree, on_read);
      if (bus.ok() && !complaint.empty())
        base::Log(base::Level::kInfo, StrCat(name, " is on the bus"));
      const Status status = bus.ok() ? Publish(**bus, tree) : bus.status();
      if (status.ok()) return;
      const int longest = Is(Reason::kUnavailable, status) ? kPauseWithoutBus : kPauseWhenRefused;
      pause = bus.ok() ? kFirstPause : std::clamp(2 * pause, kFirstPause, longest);
      if (bus.ok() || complaint.empty()) {
        complaint = StrCat(name, " is not on the system bus: ", status.message());
        base::Log(base::Level::kInfo, complaint);
      }
    }
  });
}

void Publisher::Stop() {
  ::eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void Publisher::Announce(std::vector<base::BusSignal> signals) {
  const std::lock_guard lock(mutex_);
  std::ranges::move(signals, std::back_inserter(signals_));
  if (signals_.size() > kMostWaitingSignals) {
    signals_.erase(signals_.begin(), signals_.end() - kMostWaitingSignals);
  }
  ::eventfd_write(changed_.get(), 1);
}

// Serves the bus until it fails, or until Stop is called, which returns OK.
Status Publisher::Publish(base::BusConnection& bus, const std::function<base::BusTree()>& tree) {
  // Many clients of the socket can make for hundreds of announcements a second.
  constexpr auto kLeastGap = std::chrono::milliseconds(100);
  std::chrono::steady_clock::time_point rested;
  while (true) {
    ASSIGN_OR_RETURN(const auto wait, bus.Serve());
    const auto now = std::chrono::steady_clock::now();
    const bool resting = now < rested;
    std::array<pollfd, 3> polled = {wait.first, pollfd{.fd = stop_.get(), .events = POLLIN},
                                    pollfd{.fd = resting ? -1 : changed_.get(), .events = POLLIN}};
    ::poll(polled.data(), polled.size(),
           resting && wait.second != 0 ? static_cast<int>(kLeastGap.count()) : wait.second);
    const bool stopping = polled[1].revents != 0;
    if (eventfd_t count = 0;
        (polled[2].revents != 0 || stopping) && ::eventfd_read(changed_.get(), &count) == 0) {
      std::unique_lock lock(mutex_);
      const std::vector<base::BusSignal> signals = std::exchange(signals_, {});
      lock.unlock();
      RETURN_IF_ERROR(bus.Update(tree(), signals));
      rested = std::chrono::steady_clock::now() + kLeastGap;
    }
    if (stopping) return absl::OkStatus();
  }
}

}  // namespace mlstack::service
