#include "client/cli/enter.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/base/files.h"
#include "common/rocm/launch.h"

namespace mlstack::cli {

StatusOr<v1::Launch> FindLaunch(Daemon& daemon, const Invocation& invocation) {
  v1::GetLaunchRequest request;
  request.set_stack(invocation.stack);
  if (invocation.generation) request.set_generation(*invocation.generation);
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

}  // namespace mlstack::cli
