#include "daemon/store/take_over.h"

#include <absl/strings/str_split.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"

namespace mlstack::store {
namespace {

Status Refused(string_view name, string_view what) {
  return Failure(Reason::kBadPackage, StrCat("a worker left ", name, ", which is ", what),
                 "nothing of it was installed; tell whoever publishes this package");
}

// Whether a symbolic link stays inside the tree. ".." is allowed only at the start of the target,
// and no higher than the top. A later ".." could climb out through another link.
bool StaysInside(string_view target, int depth) {
  bool descending = false;
  for (const string_view part : absl::StrSplit(target, '/')) {
    if (part.empty() && !descending) return false;
    if (part == ".." && (descending || --depth < 0)) return false;
    descending |= part != ".." && part != ".";
  }
  return true;
}

class TakeOverWalk {
 public:
  explicit TakeOverWalk(Links links) : links_(links) {}

  uint64_t bytes() const { return bytes_; }

  Status TakeFolder(int parent, const std::string& name, int depth) {
    if (depth > base::kDeepestFolder) return Refused(name, "nested too deeply");
    ASSIGN_OR_RETURN(const UniqueFd folder, base::OpenFolderAt(parent, name));
    // The owner changes first, so that nothing else can add to what is then listed.
    RETURN_IF_ERROR(Own(folder.get(), name, 0755));
    ::fremovexattr(folder.get(), "system.posix_acl_default");
    ASSIGN_OR_RETURN(const std::vector<base::DirEntry> entries, base::ReadFolder(folder.get()));
    for (const base::DirEntry& entry : entries) {
      if (entry.type == DT_DIR) {
        RETURN_IF_ERROR(TakeFolder(folder.get(), entry.name, depth + 1));
      } else if (entry.type == DT_REG) {
        RETURN_IF_ERROR(TakeFile(folder.get(), entry.name));
      } else if (entry.type == DT_LNK && links_ == Links::kKeepInside) {
        RETURN_IF_ERROR(TakeLink(folder.get(), entry.name, depth));
      } else {
        return Refused(entry.name, "neither a file nor a folder");
      }
    }
    return absl::OkStatus();
  }

 private:
  // The mode's group bits are also the mask of any ACL, so no ACL entry can grant writing.
  Status Own(int fd, const std::string& name, mode_t mode) const {
    if (::fchown(fd, uid_, gid_) == 0 && ::fchmod(fd, mode) == 0) return absl::OkStatus();
    return ErrnoError("cannot take over ", name);
  }

  Status TakeFile(int folder, const std::string& name) {
    const UniqueFd file(
        ::openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat info{};
    if (!file || ::fstat(file.get(), &info) != 0) return ErrnoError("cannot take over ", name);
    if (!S_ISREG(info.st_mode) || info.st_nlink != 1) return Refused(name, "a hard link");
    bytes_ += static_cast<uint64_t>(info.st_blocks) * 512;
    return Own(file.get(), name, (info.st_mode & S_IXUSR) != 0 ? 0555 : 0444);
  }

  Status TakeLink(int folder, const std::string& name, int depth) const {
    const auto target = ReadLink(StrCat("/proc/self/fd/", folder, "/", name));
    if (!target || !StaysInside(*target, depth)) return Refused(name, "a link that leads outside");
    if (::fchownat(folder, name.c_str(), uid_, gid_, AT_SYMLINK_NOFOLLOW) != 0) {
      return ErrnoError("cannot take over ", name);
    }
    return absl::OkStatus();
  }

  const Links links_;
  const uid_t uid_ = ::geteuid();
  const gid_t gid_ = ::getegid();
  uint64_t bytes_ = 0;
};

}  // namespace

StatusOr<uint64_t> TakeOver(const std::string& scratch, const std::string& name,
                            const std::string& destination, Links links) {
  ASSIGN_OR_RETURN(const UniqueFd parent, base::OpenFolderAt(AT_FDCWD, scratch));
  TakeOverWalk walk(links);
  RETURN_IF_ERROR(walk.TakeFolder(parent.get(), name, 0));
  if (::renameat(parent.get(), name.c_str(), AT_FDCWD, destination.c_str()) != 0) {
    return ErrnoError("cannot create ", destination);
  }
  return walk.bytes();
}

}  // namespace mlstack::store
