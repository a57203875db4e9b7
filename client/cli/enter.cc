#include "client/cli/enter.h"

#include <fcntl.h>
#include <sys/file.h>

#include "client/rpc/connect.h"
#include "client/user/owner.h"
#include "common/base/files.h"
#include "common/rocm/launch.h"

namespace mlstack::cli {

StatusOr<v1::Launch> FindLaunch(Daemon& daemon, const std::string& stack,
                                std::optional<uint32_t> generation) {
  auto request = ForStack<v1::GetLaunchRequest>(stack);
  if (generation) request.set_generation(*generation);
  return daemon.Ask(request);
}

v1::Environment ChangesFor(const v1::Launch& launch, const std::string& path) {
  const auto nodes =
      launch.gpus().empty() ? std::vector<KfdNode>() : ReadKfdNodes(launch.sysroot());
  const std::string device = JoinPath(launch.sysroot(), "dev/kfd");
  if (!nodes.empty() && ::access(device.c_str(), R_OK | W_OK) != 0 && errno == EACCES) {
    SayNotice(
        "you may not open /dev/kfd, so programs will find no GPU: join its group "
        "(sudo usermod -aG render $USER), and log in again");
  }
  return LaunchEnvironment(path, launch.gpus(), nodes, CurrentVariables());
}

int Enter(const v1::Launch& launch, const Strings& command, const std::string& venv) {
  // The program inherits this lock, which marks the generation as in use. Its descriptor is above
  // those that shell scripts pick for themselves.
  const UniqueFd folder(::open(launch.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) {
    SayError(WithHint(ErrnoError("cannot enter ", launch.path()),
                      "every user must be able to read the daemon's state_dir"));
    return 2;
  }
  const UniqueFd lock(::fcntl(folder.get(), F_DUPFD, 100));
  ::flock(lock.get(), LOCK_SH | LOCK_NB);

  const int error = Exec(command, Applied(CurrentVariables(),
                                          ChangesFor(launch, venv.empty() ? launch.path() : venv)));
  SayError(WithHint(SystemError(error, StrCat("cannot run ", command[0])),
                    StrCat("the stack's programs are in ", launch.path(), "/bin")));
  return error == ENOENT ? 127 : 126;
}

Status BecomeOwnerOf(const Strings& paths) {
  const auto user = FirstOwner(paths);
  if (!user) return absl::OkStatus();
  // Root starts its on-demand daemon first, or the user would start another. If that fails, a
  // command that needs the daemon reports it later.
  ConnectToDaemon(true, Daemon::Options().patience).IgnoreError();
  return Become(*user);
}

}  // namespace mlstack::cli
