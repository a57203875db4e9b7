// A client gives up on a daemon that is frozen, and on no other.

#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "client/rpc/daemon.h"
#include "common/base/connection.h"
#include "common/base/files.h"
#include "mlstack/v1/stack.grpc.pb.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

using std::chrono::seconds;

// A rollback that says nothing for twice the client's patience.
struct QuietRollback final : v1::StackService::Service {
  grpc::Status Rollback(grpc::ServerContext* call, const v1::RollbackRequest* /*request*/,
                        grpc::ServerWriter<v1::JobEvent>* events) override {
    v1::JobEvent event;
    event.set_accepted(1);
    events->Write(event);
    for (int step = 0; step < 400 && !call->IsCancelled(); ++step) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    event.mutable_result();
    events->Write(event);
    return grpc::Status::OK;
  }
};

// Carries bytes between two sockets, unless it is frozen.
void Relay(const std::stop_token& stop, int one, int other, const std::atomic<bool>& frozen) {
  std::array<pollfd, 2> polled = {pollfd{.fd = one, .events = POLLIN},
                                  pollfd{.fd = other, .events = POLLIN}};
  std::array<char, 4096> bytes{};
  while (!stop.stop_requested() && !frozen && ::poll(polled.data(), 2, 20) >= 0) {
    for (const pollfd& from : polled) {
      if (from.revents == 0) continue;
      const ssize_t count = ::read(from.fd, bytes.data(), bytes.size());
      if (count <= 0) return;
      ::send(from.fd == one ? other : one, bytes.data(), count, MSG_NOSIGNAL);
    }
  }
}

struct PrivateSocket {
  PrivateSocket() { ::setenv("MLSTACK_SOCKET", path.c_str(), 1); }
  ~PrivateSocket() { ::unsetenv("MLSTACK_SOCKET"); }

  TempDir folder;
  std::string path = JoinPath(folder.path(), "socket");
  UniqueFd listener = ListenOnSocket(path).value();
};

TEST_CASE("a daemon that is frozen from the start is left no request") {
  const PrivateSocket socket;
  Daemon daemon({.patience = seconds(1)});
  CHECK(Says(daemon.Run(v1::RollbackRequest(), [](const auto&) {}).status(), "silent for 1 s"));
  const UniqueFd connection(::accept(socket.listener.get(), nullptr, nullptr));
  CHECK(ReadAll(connection.get(), "the socket").value().empty());
}

TEST_CASE("a quiet job is followed for as long as the daemon lives") {
  const bool freezes = GENERATE(false, true);
  const PrivateSocket socket;
  QuietRollback service;
  const auto server = grpc::ServerBuilder().RegisterService(&service).BuildAndStart();
  std::array<int, 2> pair{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair.data()) == 0);
  grpc::AddInsecureChannelFromFd(server.get(), pair[0]);
  const UniqueFd to_server(pair[1]);
  UniqueFd to_client;
  std::atomic<bool> frozen = false;
  {
    const std::jthread relay([&](const std::stop_token& stop) {
      to_client.reset(::accept(socket.listener.get(), nullptr, nullptr));
      Relay(stop, to_client.get(), to_server.get(), frozen);
    });
    Daemon daemon({.patience = seconds(2)});
    const Status status =
        daemon.Run(v1::RollbackRequest(), [&](const auto&) { frozen = freezes; }).status();
    CHECK((freezes ? Says(status, "silent for 2 s") : status.ok()));
  }
  server->Shutdown(std::chrono::system_clock::now());
}

}  // namespace
}  // namespace mlstack::testing
