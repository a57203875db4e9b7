#include "common/base/files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>

namespace mlstack {

std::string JoinPath(string_view folder, string_view name) {
  if (folder.empty()) return std::string(name);
  return StrCat(absl::StripSuffix(folder, "/"), "/", absl::StripPrefix(name, "/"));
}

std::string ParentOf(string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string BaseName(string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

bool IsWithin(string_view path, string_view folder) {
  folder = absl::StripSuffix(folder, "/");
  return absl::ConsumePrefix(&path, folder) && (path.empty() || path[0] == '/');
}

bool Exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::optional<std::string> ReadLink(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = ::readlink(path.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  return std::string(target.data(), length);
}

StatusOr<std::string> RealPath(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  if (::realpath(path.c_str(), real.data()) == nullptr) return ErrnoError("cannot find ", path);
  return std::string(real.data());
}

std::optional<std::string> FindProgram(string_view name, string_view folders) {
  for (const string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string path = JoinPath(folder, name);
    struct stat info{};
    if (::stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
        ::access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return std::nullopt;
}

StatusOr<UniqueFd> Open(const std::string& path, int flags, mode_t mode) {
  UniqueFd fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return ErrnoError("cannot open ", path);
  return fd;
}

StatusOr<std::string> ReadAll(int fd, string_view name, size_t limit) {
  std::string contents;
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): read() fills it.
  while (true) {
    const ssize_t count = ::read(fd, buffer.data(), buffer.size());
    if (count == 0) return contents;
    if (count < 0) {
      if (errno == EINTR) continue;
      return ErrnoError("cannot read ", name);
    }
    contents.append(buffer.data(), count);
    if (contents.size() > limit) {
      return Failure(StrCat(name, " is larger than the limit of ", FormatBytes(limit)));
    }
  }
}

StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  ASSIGN_OR_RETURN(const UniqueFd fd, Open(path, O_RDONLY));
  return ReadAll(fd.get(), path, limit);
}

std::optional<std::string> ReadValue(const std::string& path) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return std::nullopt;
  auto text = ReadAll(fd.get(), path, 65536);
  if (!text.ok()) return std::nullopt;
  // Archivers pad copies of sysfs files with NULs.
  text->resize(std::min(text->size(), text->find('\0')));
  absl::StripAsciiWhitespace(&*text);
  if (text->empty()) return std::nullopt;
  return *std::move(text);
}

std::optional<uint64_t> ReadNumber(const std::string& path) {
  return ParseUnsigned(ReadValue(path).value_or(""));
}

Status WriteAll(int fd, string_view data, string_view name) {
  while (!data.empty()) {
    const ssize_t count = ::write(fd, data.data(), data.size());
    if (count < 0) {
      if (errno == EINTR) continue;
      return ErrnoError("cannot write ", name);
    }
    data.remove_prefix(count);
  }
  return absl::OkStatus();
}

Status CreateFile(const std::string& path, string_view data, mode_t mode) {
  ASSIGN_OR_RETURN(const UniqueFd fd, Open(path, O_WRONLY | O_CREAT | O_EXCL, mode));
  return WriteAll(fd.get(), data, path);
}

Status FlushFolder(const std::string& path) {
  ASSIGN_OR_RETURN(const UniqueFd folder, Open(path, O_RDONLY | O_DIRECTORY));
  return ::fsync(folder.get()) == 0 ? absl::OkStatus() : ErrnoError("cannot flush ", path);
}

Status ReplaceFile(const std::string& path, string_view data, mode_t mode, Flush flush) {
  const std::string temporary = StrCat(path, ".", ::gettid(), ".tmp");
  const auto replace = [&]() -> Status {
    ASSIGN_OR_RETURN(const UniqueFd file, Open(temporary, O_WRONLY | O_CREAT | O_EXCL, mode));
    RETURN_IF_ERROR(WriteAll(file.get(), data, path));
    if (flush == Flush::kYes && ::fsync(file.get()) != 0) return ErrnoError("cannot flush ", path);
    if (::rename(temporary.c_str(), path.c_str()) != 0) return ErrnoError("cannot replace ", path);
    return flush == Flush::kYes ? FlushFolder(ParentOf(path)) : absl::OkStatus();
  };
  ::unlink(temporary.c_str());
  Status status = replace();
  if (!status.ok()) ::unlink(temporary.c_str());
  return status;
}

void RemoveUnfinishedReplacements(const std::string& folder) {
  for (const std::string& name : ListDir(folder)) {
    if (name.ends_with(".tmp")) ::unlink(JoinPath(folder, name).c_str());
  }
}

Status MakeDirs(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return absl::OkStatus();
  if (errno == ENOENT && ParentOf(path) != path) {
    RETURN_IF_ERROR(MakeDirs(ParentOf(path), mode));
    if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return absl::OkStatus();
  }
  return ErrnoError("cannot create ", path);
}

Strings ListDir(const std::string& path) {
  Strings names;
  DIR* folder = ::opendir(path.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = ::readdir(folder)) {
    const string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  ::closedir(folder);
  std::ranges::sort(names);
  return names;
}

std::string BootId() { return ReadValue("/proc/sys/kernel/random/boot_id").value_or("unknown"); }

}  // namespace mlstack
