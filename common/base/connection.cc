#include "common/base/connection.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <system_error>

#include "common/base/files.h"

namespace mlstack {
namespace {

constexpr size_t kLongestRefusal = 200;

// An empty SETTINGS frame, which must come first, and a GOAWAY with ENHANCE_YOUR_CALM.
std::string RefusalHead(size_t text_size) {
  using std::string_literals::operator""s;
  return "\0\0\0\4\0\0\0\0\0"s + "\0\0"s + static_cast<char>(8 + text_size) + "\7\0\0\0\0\0"s +
         "\0\0\0\0\0\0\0\x0b"s;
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

std::string RefusalFrames(string_view why) {
  why = why.substr(0, kLongestRefusal);
  return StrCat(RefusalHead(why.size()), why);
}

std::optional<std::string> RefusalIn(string_view first_bytes) {
  const string_view why = first_bytes.substr(std::min(RefusalHead(0).size(), first_bytes.size()));
  if (first_bytes != RefusalFrames(why)) return std::nullopt;
  return Printable(why);
}

StatusOr<std::string> SpareSocket(const std::string& usual, bool make_folder) {
  const std::string folder = StrCat("/dev/shm/mlstack-", ::geteuid());
  if (make_folder) RETURN_IF_ERROR(MakeDirs(folder, 0700));
  struct stat info{};
  if (::lstat(folder.c_str(), &info) != 0) return ErrnoError("cannot find ", folder);
  if (!S_ISDIR(info.st_mode) || info.st_uid != ::geteuid() || (info.st_mode & 077U) != 0) {
    return Failure(Reason::kDenied, StrCat(folder, " is not this user's alone"), "have it removed");
  }
  return JoinPath(folder, StrCat(absl::Hex(std::hash<std::string>()(usual)), ".sock"));
}

}  // namespace mlstack
