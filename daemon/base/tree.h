// Walks, moves and removes folder trees without following symbolic links, since their contents may
// be untrusted.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace mlstack::base {

// Deeper folders are refused, which bounds recursion and open descriptors.
inline constexpr int kDeepestFolder = 100;

struct DirEntry {
  std::string name;
  // A DT_ value, never DT_UNKNOWN.
  unsigned char type = 0;
};

// Opens a folder below `parent` without following a link.
StatusOr<UniqueFd> OpenFolderAt(int parent, const std::string& name);
StatusOr<std::vector<DirEntry>> ReadFolder(int folder);

// Removes a file or a folder with all in it, read-only or not. It follows no link and stays on
// one filesystem. A path that does not exist is no error.
Status RemoveTree(const std::string& path);

// Moves a folder into `trash` atomically and durably, and then removes it. A crash can leave
// remains only in `trash`.
Status Retire(const std::string& folder, const std::string& trash);

// Calls `visit` for every entry below `folder`, with its relative path. Links are not followed.
Status WalkTree(
    const std::string& folder,
    const std::function<void(int parent, const DirEntry&, const std::string& path)>& visit);

// Puts on disk everything that was written to the filesystem that holds `path`.
Status FlushFilesystem(const std::string& path);

Status Rename(const std::string& from, const std::string& to);
Status Symlink(const std::string& target, const std::string& link);

// Returns the disk space that is available to an unprivileged user.
StatusOr<uint64_t> FreeBytes(const std::string& path);

// Whether a path from an archive stays inside the folder that it is unpacked in.
bool IsSafePath(string_view path);

}  // namespace mlstack::base
