#include "common/base/connection.h"

#include <sys/stat.h>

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

}  // namespace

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
