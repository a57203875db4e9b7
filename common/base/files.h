// Helpers for paths, and for reading, writing and atomically replacing files.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"

namespace mlstack {

// Joins path parts with one slash between them.
std::string JoinPath(string_view folder, string_view name);
template <typename... Rest>
std::string JoinPath(string_view folder, string_view name, const Rest&... rest) {
  return JoinPath(JoinPath(folder, name), rest...);
}
std::string ParentOf(string_view path);
std::string BaseName(string_view path);
// Whether `path` is `folder` or lies below it, going by the text alone.
bool IsWithin(string_view path, string_view folder);

bool Exists(const std::string& path);
std::optional<std::string> ReadLink(const std::string& path);
StatusOr<std::string> RealPath(const std::string& path);
// The first executable file of this name in the colon-separated `folders`.
std::optional<std::string> FindProgram(string_view name, string_view folders);

// O_CLOEXEC is always added.
StatusOr<UniqueFd> Open(const std::string& path, int flags, mode_t mode = 0);

inline constexpr size_t kDefaultReadLimit = size_t{16} << 20U;
// Refuses a file that is longer than `limit`.
StatusOr<std::string> ReadFile(const std::string& path, size_t limit = kDefaultReadLimit);
StatusOr<std::string> ReadAll(int fd, string_view name, size_t limit = kDefaultReadLimit);
// Returns a short sysfs or procfs value, trimmed, or nothing if the file is unreadable or blank.
std::optional<std::string> ReadValue(const std::string& path);
std::optional<uint64_t> ReadNumber(const std::string& path);

Status WriteAll(int fd, string_view data, string_view name);
// Creates a file that must not exist yet.
Status CreateFile(const std::string& path, string_view data, mode_t mode);
enum class Flush : bool { kNo, kYes };
// Replaces a file in one step, so that readers see the old contents or the new. With Flush::kYes
// the same holds after a power cut, and the new contents are on disk when this returns.
Status ReplaceFile(const std::string& path, string_view data, mode_t mode,
                   Flush flush = Flush::kNo);
// Removes the temporary files that ReplaceFile left in `folder` when its process was killed.
void RemoveUnfinishedReplacements(const std::string& folder);
// Writes the folder's list of names to disk.
Status FlushFolder(const std::string& path);

// Creates the folder and its missing parents.
Status MakeDirs(const std::string& path, mode_t mode = 0755);
// Returns the sorted names, without "." and "..". The list is empty if the folder cannot be read.
Strings ListDir(const std::string& path);

// Returns the kernel's boot id, which changes at every boot.
std::string BootId();

}  // namespace mlstack
