// Translates paths between Windows and a WSL distro.
#pragma once

#include <optional>
#include <string>

namespace mlstack::windows {

// How one distro and Windows see each other's files.
struct Mounts {
  std::wstring distro;
  // Where the drives are, with a slash at each end. wsl.conf can move them.
  std::wstring drives = L"/mnt/";
};

// Whether the path begins like C:\x or C:/x.
bool HasDrive(std::wstring_view path);

// Returns nothing for a path that the distro cannot reach: a network share, or another distro's
// files.
std::optional<std::wstring> ToLinux(std::wstring path, const Mounts& mounts);

// Like ToLinux, but throws a Failure for such a path.
std::wstring RequireLinux(const std::wstring& path, const Mounts& mounts);

std::wstring ToWindows(const std::wstring& path, const Mounts& mounts);

}  // namespace mlstack::windows
