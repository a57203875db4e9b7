// Accepts connections on the daemon's socket, learns who made each, and serves it on its own
// thread.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <thread>

#include "common/base/unique_fd.h"
#include "daemon/base/bus/caller.h"
#include "daemon/jobs/queue.h"

namespace mlstack::service {

class Server {
 public:
  static constexpr size_t kMostConnectionsPerUser = 256;
  // Root may exceed this limit.
  static constexpr size_t kMostConnections = 1024;

  // Serves one connection until its client leaves or the descriptor `stop` becomes readable.
  using Handler = std::function<void(UniqueFd connection, const base::Caller& caller, int stop)>;

  Server(jobs::JobQueue& queue, UniqueFd listener, Handler handler);

  // Serves until `signals` becomes readable, or nothing has happened for `idle_limit` (if that is
  // not zero), and then stops the jobs and the sessions. Keeps systemd's watchdog fed.
  void Run(int signals, std::chrono::seconds idle_limit);

 private:
  struct Connection {
    uid_t uid = 0;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void Accept();
  void Refuse(int socket, uid_t uid, string_view why);

  jobs::JobQueue& queue_;
  const Handler handler_;
  UniqueFd listener_;
  // Two eventfds: `stop_` tells the sessions to stop, and `ended_` says that a session has ended.
  UniqueFd stop_;
  UniqueFd ended_;
  std::list<Connection> connections_;
  std::chrono::steady_clock::time_point next_complaint_;
};

}  // namespace mlstack::service
