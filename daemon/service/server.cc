#include "daemon/service/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "common/base/connection.h"
#include "daemon/base/log.h"

namespace mlstack::service {

Server::Server(jobs::JobQueue& queue, UniqueFd listener, Handler handler)
    : queue_(queue),
      handler_(std::move(handler)),
      listener_(std::move(listener)),
      stop_(::eventfd(0, EFD_CLOEXEC)),
      ended_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  ::fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
}

void Server::Refuse(int socket, uid_t uid, string_view why) {
  const std::string frames = RefusalFrames(why);
  ::send(socket, frames.data(), frames.size(), MSG_NOSIGNAL);
  // Any user can cause this as often as they like.
  const auto now = std::chrono::steady_clock::now();
  if (now < next_complaint_) return;
  next_complaint_ = now + std::chrono::minutes(1);
  base::Log(base::Level::kWarning, StrCat("refusing connections of uid ", uid, ": ", why));
}

void Server::Accept() {
  UniqueFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  // Out of descriptors, the listener stays readable, and this loop would spin.
  if (!socket && errno == EMFILE) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  ucred peer{};
  socklen_t length = sizeof(peer);
  if (!socket || ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return;
  const size_t own = std::ranges::count(connections_, peer.uid, &Connection::uid);
  if (own >= kMostConnectionsPerUser) {
    return Refuse(
        socket.get(), peer.uid,
        StrCat("the limit of ", kMostConnectionsPerUser, " connections for one user is reached"));
  }
  if (peer.uid != 0 && connections_.size() >= kMostConnections) {
    return Refuse(socket.get(), peer.uid,
                  StrCat("the limit of ", kMostConnections, " connections in all is reached"));
  }
  base::Caller caller{.uid = peer.uid};
  if (const auto process = peer.pid > 0 ? ReadProcessFacts(peer.pid) : std::nullopt) {
    caller.pid = peer.pid;
    caller.start_time = process->start_time;
  }
  Connection& connection = connections_.emplace_back();
  connection.uid = peer.uid;
  try {
    connection.thread = std::jthread([this, &connection, caller, fd = std::move(socket)]() mutable {
      handler_(std::move(fd), caller, stop_.get());
      connection.ended = true;
      ::eventfd_write(ended_.get(), 1);
    });
  } catch (const std::system_error& error) {
    base::Log(base::Level::kWarning, StrCat("cannot serve a connection: ", error.what()));
    connections_.pop_back();
  }
}

void Server::Run(int signals, std::chrono::seconds idle_limit) {
  using Clock = std::chrono::steady_clock;
  uint64_t watchdog_microseconds = 0;
  const bool watchdog = sd_watchdog_enabled(0, &watchdog_microseconds) > 0;
  int timeout = idle_limit.count() > 0 ? 1000 : -1;
  if (watchdog) timeout = static_cast<int>(watchdog_microseconds / 3000);
  sd_notify(0, "READY=1\nSTATUS=Idle");

  Clock::time_point last_busy = Clock::now();
  Clock::time_point last_fed;
  while (true) {
    std::array<pollfd, 3> polled = {pollfd{.fd = signals, .events = POLLIN},
                                    pollfd{.fd = listener_.get(), .events = POLLIN},
                                    pollfd{.fd = ended_.get(), .events = POLLIN}};
    ::poll(polled.data(), polled.size(), timeout);
    if (polled[0].revents != 0) break;
    const Clock::time_point now = Clock::now();
    if (eventfd_t count = 0; ::eventfd_read(ended_.get(), &count) == 0) {
      connections_.remove_if([](const Connection& connection) { return connection.ended.load(); });
      last_busy = now;
    }
    if (polled[1].revents != 0) Accept();
    if (watchdog && now - last_fed >= std::chrono::milliseconds(timeout / 2)) {
      sd_notify(0, "WATCHDOG=1");
      last_fed = now;
    }
    if (idle_limit.count() == 0) continue;
    if (!connections_.empty() || !queue_.Unfinished().empty()) last_busy = now;
    if (now - last_busy > idle_limit) break;
  }
  sd_notify(0, "STOPPING=1");
  listener_.reset();
  queue_.Stop();
  ::eventfd_write(stop_.get(), 1);
  connections_.clear();
}

}  // namespace mlstack::service
