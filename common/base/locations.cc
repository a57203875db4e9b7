#include "common/base/locations.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <system_error>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {
namespace {

std::optional<std::string> AbsoluteVariable(const char* name) {
  auto value = GetVariable(name);
  return value && value->front() == '/' ? value : std::nullopt;
}

std::string Home() {
  if (auto home = AbsoluteVariable("HOME")) return *home;
  const passwd* user = ::getpwuid(::geteuid());
  return user != nullptr ? user->pw_dir : "/";
}

// su and sudo leave XDG_RUNTIME_DIR pointing at another user's folder.
std::optional<std::string> OwnRuntimeDir() {
  auto folder = AbsoluteVariable("XDG_RUNTIME_DIR");
  struct stat info{};
  if (folder && ::stat(folder->c_str(), &info) == 0 && info.st_uid == ::geteuid()) return folder;
  return std::nullopt;
}

// Calls bind or connect. A path too long for the address goes through a descriptor of its folder.
int WithAddress(int fd, const std::string& path, int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::string name = path;
  UniqueFd folder;
  if (name.size() >= sizeof(address.sun_path)) {
    folder.reset(::open(ParentOf(path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return errno;
    name = StrCat("/proc/self/fd/", folder.get(), "/", BaseName(path));
    if (name.size() >= sizeof(address.sun_path)) return ENAMETOOLONG;
  }
  name.copy(address.sun_path, name.size());
  return call(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ? 0 : errno;
}

StatusOr<UniqueFd> NewSocket() {
  UniqueFd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) return ErrnoError("cannot make a socket");
  return fd;
}

}  // namespace

Locations SystemLocations() {
  return {.config = "/etc/mlstack/mlstackd.toml",
          .catalog_dir = "/etc/mlstack/catalog.d",
          .socket = "/run/mlstack/mlstackd.sock",
          .state_dir = "/var/lib/mlstack"};
}

bool RunsUnderSystemd() { return Exists("/run/systemd/system"); }

Locations UserLocations() {
  const std::string home = Home();
  const std::string config =
      JoinPath(AbsoluteVariable("XDG_CONFIG_HOME").value_or(JoinPath(home, ".config")), "mlstack");
  const std::string state = JoinPath(
      AbsoluteVariable("XDG_DATA_HOME").value_or(JoinPath(home, ".local/share")), "mlstack");
  const auto runtime = OwnRuntimeDir();
  return {.config = JoinPath(config, "mlstackd.toml"),
          .catalog_dir = JoinPath(config, "catalog.d"),
          .socket = JoinPath(runtime ? JoinPath(*runtime, "mlstack") : state, "mlstackd.sock"),
          .state_dir = state};
}

Locations DefaultLocations() { return ::geteuid() == 0 ? SystemLocations() : UserLocations(); }

StatusOr<UniqueFd> ConnectSocket(const std::string& path) {
  ASSIGN_OR_RETURN(UniqueFd fd, NewSocket());
  // Once the queue of a frozen daemon is full, connect would wait for ever.
  const timeval patience{.tv_sec = 10};
  ::setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  const int error = WithAddress(fd.get(), path, ::connect);
  if (error == 0) return fd;
  if (error == EAGAIN) {
    return Failure(Reason::kTimedOut, StrCat("mlstackd at ", path, " takes no connection"));
  }
  return Status(
      error == EACCES ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kUnavailable,
      StrCat("cannot reach mlstackd at ", path, ": ", std::generic_category().message(error)));
}

StatusOr<UniqueFd> ListenOnSocket(const std::string& path) {
  RETURN_IF_ERROR(MakeDirs(ParentOf(path)));
  if (struct stat info{}; ::lstat(path.c_str(), &info) == 0) {
    if (!S_ISSOCK(info.st_mode)) {
      return BadInput(StrCat("cannot listen on ", path, ": a file of that name is in the way"),
                      "move the file, or set `socket` to another path");
    }
    if (const Status there = ConnectSocket(path).status();
        there.ok() || Is(Reason::kTimedOut, there)) {
      return Failure(StrCat("cannot listen on ", path, ": another daemon answers there"),
                     "stop the other daemon, or set `socket` to another path");
    }
    ::unlink(path.c_str());
  }
  ASSIGN_OR_RETURN(UniqueFd fd, NewSocket());
  if (const int error = WithAddress(fd.get(), path, ::bind); error != 0) {
    return SystemError(error, StrCat("cannot listen on ", path));
  }
  // Anyone may connect: rights are decided per call, from the caller's identity.
  if (::chmod(path.c_str(), 0666) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen on ", path);
  }
  return fd;
}

}  // namespace mlstack
