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

// Accepts connections, learns who made each, and gives it a session.
class Server {
 public:
  static constexpr size_t kMostConnectionsPerUser = 256;
  // Root may go past this one.
  static constexpr size_t kMostConnections = 1024;

  // Serves one connection until its client leaves or the descriptor `stop` becomes readable.
  using Handler = std::function<void(UniqueFd connection, const base::Caller& caller, int stop)>;

  Server(jobs::JobQueue& queue, UniqueFd listener, Handler handler);

  // Serves until `signals` becomes readable, or nothing has happened for `idle_limit` (if that is
  // not zero). Then it stops the jobs and the sessions. It keeps systemd's watchdog fed.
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
  // Two eventfds: one tells the sessions to stop, and one tells this thread that one has ended.
  UniqueFd stop_;
  UniqueFd ended_;
  std::list<Connection> connections_;
  std::chrono::steady_clock::time_point next_complaint_;
};

}  // namespace mlstack::service
