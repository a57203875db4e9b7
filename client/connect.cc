#include "client/connect.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <thread>

#include "client/terminal.h"
#include "common/files.h"
#include "common/locations.h"
#include "common/process.h"

namespace mlstack {
namespace {

constexpr auto kStartPatience = std::chrono::seconds(60);
// A user's daemon should not linger on a shared login node.
constexpr char kIdleSeconds[] = "900";

bool ServiceIsInstalled() {
  if (!RunsUnderSystemd()) return false;
  return std::ranges::any_of(Strings{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"},
                             [](const std::string& top) {
                               return Exists(JoinPath(top, "systemd/system/mlstackd.service"));
                             });
}

std::optional<std::string> FindDaemon() {
  const std::string here = ParentOf(ReadLink("/proc/self/exe").value_or("/"));
  return FindProgram("mlstackd", StrCat(here, ":", ParentOf(here), "/sbin:",
                                        GetVariable("PATH").value_or(""), ":", kSystemPath));
}

StatusOr<UniqueFd> StartDaemon(const Locations& places) {
  const auto program = FindDaemon();
  if (!program) {
    return Failure(Reason::kUnavailable, "no daemon is running, and mlstackd is not installed",
                   "install mlstack, or point MLSTACK_SOCKET at a daemon");
  }
  const std::string log_path = JoinPath(places.state_dir, "mlstackd.log");
  // Every user must be able to read what root's daemon installs.
  const mode_t mask = ::umask(022);
  const Status made = MakeDirs(places.state_dir);
  ::umask(mask);
  RETURN_IF_ERROR(made);
  ASSIGN_OR_RETURN(const UniqueFd log, Open(log_path, O_RDWR | O_CREAT | O_APPEND, 0640));
  const off_t log_start = ::lseek(log.get(), 0, SEEK_END);
  Command command{.argv = {*program},
                  .environment = CurrentVariables(),
                  .descriptors = {-1, log.get(), log.get()},
                  .new_session = true};
  if (::geteuid() != 0) command.argv.insert(command.argv.end(), {"--exit-when-idle", kIdleSeconds});
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));

  bool exited = false;
  for (auto give_up = std::chrono::steady_clock::now() + kStartPatience;
       std::chrono::steady_clock::now() < give_up;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (auto connection = ConnectSocket(places.socket); connection.ok()) {
      if (!exited)
        Say(StrCat("Started mlstackd (pid ", pid, "), with its state in ", places.state_dir));
      return connection;
    }
    // It may have lost the race to a daemon that another client started.
    if (!exited && ::waitpid(pid, nullptr, WNOHANG) == pid) {
      exited = true;
      give_up = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    }
  }
  ::lseek(log.get(), log_start, SEEK_SET);
  return Failure(
      Reason::kUnavailable,
      StrCat("started mlstackd, but it does not answer at ", places.socket, "\n",
             absl::StripAsciiWhitespace(ReadAll(log.get(), log_path).value_or(""))),
      StrCat("see ", places.config, "; if that sets `socket`, set MLSTACK_SOCKET to match"));
}

}  // namespace

StatusOr<UniqueFd> ConnectToDaemon(bool may_start) {
  if (const auto path = GetVariable("MLSTACK_SOCKET")) {
    auto connection = ConnectSocket(*path);
    if (connection.ok()) return connection;
    return WithHint(connection.status(),
                    "start mlstackd with that socket, or unset MLSTACK_SOCKET");
  }
  auto connection = ConnectSocket(SystemLocations().socket);
  if (connection.ok()) return connection;
  if (ServiceIsInstalled()) {
    return Failure(Reason::kUnavailable, "the mlstackd service is installed but not running",
                   "start it: sudo systemctl enable --now mlstackd");
  }
  const Locations places = DefaultLocations();
  connection = ConnectSocket(places.socket);
  if (!connection.ok() && !may_start) return WithHint(connection.status(), "start mlstackd");
  if (!connection.ok()) connection = StartDaemon(places);
  if (connection.ok() || Is(Reason::kUnavailable, connection.status())) return connection;
  return Failure(Reason::kUnavailable,
                 StrCat("cannot start mlstackd: ", connection.status().message()),
                 "check HOME and XDG_DATA_HOME, or point MLSTACK_SOCKET at a daemon");
}

}  // namespace mlstack
