#include "client/windows/paths.h"

#include <cwctype>

#include "client/windows/failure.h"
#include "client/windows/text.h"

namespace mlstack::windows {
namespace {

// Windows allows none of these characters in a name, so WSL shows each as a private-use character.
constexpr std::wstring_view kReserved = L"\\:*?\"<>|";
constexpr wchar_t kPrivateUse = 0xF000;

bool IsReserved(wchar_t c) { return kReserved.find(c) != std::wstring_view::npos; }

bool IsLetter(wchar_t c) { return (c >= L'a' && c <= L'z') || (c >= L'A' && c <= L'Z'); }

std::wstring LinuxSpelling(std::wstring path) {
  for (wchar_t& c : path) {
    if (c == L'\\') {
      c = L'/';
    } else if (c > kPrivateUse && IsReserved(c - kPrivateUse)) {
      c -= kPrivateUse;
    }
  }
  return path;
}

std::wstring WindowsSpelling(std::wstring path) {
  for (wchar_t& c : path) {
    if (c == L'/') {
      c = L'\\';
    } else if (IsReserved(c)) {
      c += kPrivateUse;
    }
  }
  return path;
}

// Removes the first name and its slash.
std::wstring TakeName(std::wstring& path) {
  std::wstring name = path.substr(0, path.find(L'/'));
  path.erase(0, name.size() + 1);
  return name;
}

}  // namespace

bool HasDrive(std::wstring_view path) {
  return path.size() > 2 && IsLetter(path[0]) && path[1] == L':' &&
         (path[2] == L'\\' || path[2] == L'/');
}

std::optional<std::wstring> ToLinux(std::wstring path, const Mounts& mounts) {
  if (path.starts_with(LR"(\\?\UNC\)")) path.erase(2, 6);
  if (path.starts_with(LR"(\\?\)")) path.erase(0, 4);
  if (HasDrive(path))
    return mounts.drives + static_cast<wchar_t>(std::towlower(path[0])) +
           LinuxSpelling(path.substr(2));
  if (!path.starts_with(LR"(\\)")) return LinuxSpelling(path);
  path = LinuxSpelling(path.substr(2));
  const std::wstring host = TakeName(path);
  if (!SameIgnoringCase(host, L"wsl$") && !SameIgnoringCase(host, L"wsl.localhost"))
    return std::nullopt;
  if (!SameIgnoringCase(TakeName(path), mounts.distro)) return std::nullopt;
  return L"/" + path;
}

std::wstring RequireLinux(const std::wstring& path, const Mounts& mounts) {
  if (auto translated = ToLinux(path, mounts)) return *translated;
  throw Failure{
      mounts.distro + L" cannot reach " + path + L": it is on a share or in another distro",
      L"use a folder on a drive, or name that distro in MLSTACK_WSL_DISTRO"};
}

std::wstring ToWindows(const std::wstring& path, const Mounts& mounts) {
  if (!path.starts_with(L'/')) return WindowsSpelling(path);
  if (path.starts_with(mounts.drives)) {
    std::wstring rest = path.substr(mounts.drives.size());
    if (const std::wstring drive = TakeName(rest); drive.size() == 1 && IsLetter(drive[0]))
      return static_cast<wchar_t>(std::towupper(drive[0])) + (L":\\" + WindowsSpelling(rest));
  }
  return LR"(\\wsl.localhost\)" + mounts.distro + WindowsSpelling(path);
}

}  // namespace mlstack::windows
