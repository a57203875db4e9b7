#include "daemon/base/tree.h"

#include <absl/strings/str_split.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <deque>

#include "common/base/files.h"

namespace mlstack::base {
namespace {

// Removes the files in one folder, and moves its subfolders up into `top`. Repeating this removes a
// tree of any depth without recursion.
Status Flatten(int top, dev_t device, const std::string& name, std::deque<std::string>& pending,
               uint64_t& moved) {
  ASSIGN_OR_RETURN(const UniqueFd folder, OpenFolderAt(top, name));
  struct stat info{};
  if (::fstat(folder.get(), &info) != 0 || info.st_dev != device) {
    return Failure(StrCat("something is mounted on ", name));
  }
  ASSIGN_OR_RETURN(const std::vector<DirEntry> entries, ReadFolder(folder.get()));
  for (const DirEntry& entry : entries) {
    const char* child = entry.name.c_str();
    if (entry.type != DT_DIR) {
      if (::unlinkat(folder.get(), child, 0) != 0) return ErrnoError("cannot remove ", entry.name);
      continue;
    }
    // Root needs no permission, and must not change a mode through a name that a worker chose.
    if (::geteuid() != 0 && ::fchmodat(folder.get(), child, 0700, 0) != 0) {
      return ErrnoError("cannot remove ", entry.name);
    }
    if (name == ".") {
      pending.push_back(entry.name);
      continue;
    }
    const auto spare = [&] { return StrCat(".removing-", moved); };
    while (::faccessat(top, spare().c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0) ++moved;
    pending.push_back(spare());
    ++moved;
    if (::renameat(folder.get(), child, top, pending.back().c_str()) != 0) {
      return ErrnoError("cannot remove ", entry.name);
    }
  }
  return absl::OkStatus();
}

Status RemoveContents(const std::string& path, dev_t device) {
  if (::geteuid() != 0) ::chmod(path.c_str(), 0700);
  ASSIGN_OR_RETURN(const UniqueFd top, OpenFolderAt(AT_FDCWD, path));
  uint64_t moved = 0;
  for (std::deque<std::string> pending = {"."}; !pending.empty(); pending.pop_front()) {
    const std::string name = pending.front();
    RETURN_IF_ERROR(Flatten(top.get(), device, name, pending, moved));
    if (name != "." && ::unlinkat(top.get(), name.c_str(), AT_REMOVEDIR) != 0) {
      return ErrnoError("cannot remove ", name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

StatusOr<UniqueFd> OpenFolderAt(int parent, const std::string& name) {
  UniqueFd fd(::openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd) return ErrnoError("cannot open the folder ", name);
  return fd;
}

StatusOr<std::vector<DirEntry>> ReadFolder(int folder) {
  const int copy = ::fcntl(folder, F_DUPFD_CLOEXEC, 0);
  DIR* stream = copy < 0 ? nullptr : ::fdopendir(copy);
  if (stream == nullptr) return ErrnoError("cannot read a folder");
  std::vector<DirEntry> entries;
  errno = 0;
  for (const dirent* entry = ::readdir(stream); entry != nullptr; entry = ::readdir(stream)) {
    const string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    DirEntry& added = entries.emplace_back(DirEntry{std::string(name), entry->d_type});
    if (struct stat info{}; added.type == DT_UNKNOWN &&
                            ::fstatat(folder, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
      added.type = IFTODT(info.st_mode);
    }
  }
  const int error = errno;
  ::closedir(stream);
  if (error != 0) return SystemError(error, "cannot read a folder");
  return entries;
}

Status RemoveTree(const std::string& path) {
  struct stat info{};
  if (::lstat(path.c_str(), &info) != 0) {
    return errno == ENOENT ? absl::OkStatus() : ErrnoError("cannot remove ", path);
  }
  if (S_ISDIR(info.st_mode)) {
    RETURN_IF_ERROR(WithContext(RemoveContents(path, info.st_dev), StrCat("in ", path)));
  }
  return ::remove(path.c_str()) == 0 ? absl::OkStatus() : ErrnoError("cannot remove ", path);
}

Status Retire(const std::string& folder, const std::string& trash) {
  const std::string away = JoinPath(trash, "retired");
  RETURN_IF_ERROR(RemoveTree(away));
  // Moving a folder rewrites its ".." entry, which needs write permission.
  if (::geteuid() != 0) ::chmod(folder.c_str(), 0755);
  RETURN_IF_ERROR(Rename(folder, away));
  RETURN_IF_ERROR(FlushFolder(ParentOf(folder)));
  return RemoveTree(away);
}

Status WalkTree(
    const std::string& folder,
    const std::function<void(int parent, const DirEntry&, const std::string& path)>& visit) {
  const std::function<Status(int, const std::string&, const std::string&, int)> walk =
      [&](int above, const std::string& name, const std::string& place, int depth) -> Status {
    if (depth > 2 * kDeepestFolder) return Failure(StrCat(place, " is nested too deeply"));
    ASSIGN_OR_RETURN(const UniqueFd parent, OpenFolderAt(above, name));
    ASSIGN_OR_RETURN(const std::vector<DirEntry> entries, ReadFolder(parent.get()));
    for (const DirEntry& entry : entries) {
      const std::string path = JoinPath(place, entry.name);
      visit(parent.get(), entry, path);
      if (entry.type == DT_DIR) RETURN_IF_ERROR(walk(parent.get(), entry.name, path, depth + 1));
    }
    return absl::OkStatus();
  };
  return walk(AT_FDCWD, folder, "", 0);
}

Status FlushFilesystem(const std::string& path) {
  ASSIGN_OR_RETURN(const UniqueFd folder, Open(path, O_RDONLY | O_DIRECTORY));
  return ::syncfs(folder.get()) == 0 ? absl::OkStatus() : ErrnoError("cannot flush ", path);
}

Status Rename(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot move ", from, " to ", to);
}

Status Symlink(const std::string& target, const std::string& link) {
  if (::symlink(target.c_str(), link.c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot create ", link);
}

StatusOr<uint64_t> FreeBytes(const std::string& path) {
  struct statvfs info{};
  if (::statvfs(path.c_str(), &info) != 0) return ErrnoError("cannot measure the disk of ", path);
  return uint64_t{info.f_bavail} * info.f_frsize;
}

bool IsSafePath(string_view path) {
  if (path.empty() || path[0] == '/') return false;
  if (std::ranges::any_of(path, absl::ascii_iscntrl)) return false;
  const std::vector<string_view> parts = absl::StrSplit(path, absl::ByAnyChar("/\\"));
  return !Contains(parts, "..") && parts.size() < kDeepestFolder - 10;
}

}  // namespace mlstack::base
