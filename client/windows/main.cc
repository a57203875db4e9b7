// mlstack.exe: runs the mlstack of a WSL distro from Windows.

#include <windows.h>

#include "client/windows/arguments.h"
#include "client/windows/distro.h"
#include "client/windows/failure.h"
#include "client/windows/service.h"

namespace mlstack::windows {
namespace {

constexpr wchar_t kHelp[] =
    LR"(mlstack.exe (alpha) runs mlstack in WSL 2: in the default distro, or in the one
that MLSTACK_WSL_DISTRO names. It takes Windows paths, and adds two commands:
  service start|stop|status   Control mlstackd in the distro
  wsl-path PATH               Translate a path from Windows to Linux, or back
)";

std::wstring CurrentFolder() {
  std::wstring folder(GetCurrentDirectoryW(0, nullptr), L'\0');
  folder.resize(GetCurrentDirectoryW(static_cast<DWORD>(folder.size()), folder.data()));
  return folder;
}

bool Exists(const std::wstring& path) {
  return GetFileAttributesW(path.c_str()) != INVALID_FILE_ATTRIBUTES;
}

int RunWslPath(const Words& words) {
  if (words.size() != 1 || words[0].empty())
    throw Failure{L"wsl-path needs one PATH", L"put quotes around a path with spaces"};
  const std::wstring& path = words[0];
  const Place place{Examine(Wsl::Find()).mounts, CurrentFolder(), Exists};
  const bool of_windows =
      HasDrive(path) || (!path.starts_with(L'/') && path.find(L'\\') != std::wstring::npos);
  Print(of_windows ? TranslateArguments(words, place)[0] : ToWindows(path, place.mounts));
  return 0;
}

int Forward(const Words& words) {
  const Wsl wsl = Wsl::Find();
  const Distro distro = Examine(wsl);
  RequireReady(distro);
  const Place place{distro.mounts, CurrentFolder(), Exists};
  // WSL knows best where a drive is mounted. From a share it would start in the home folder,
  // where relative paths mean other files.
  Launch launch{
      .command = TranslateArguments(words, place),
      .folder = HasDrive(place.folder) ? place.folder : RequireLinux(place.folder, place.mounts),
      // Any other command keeps the console, for its questions and its progress.
      .streams = PrintsPath(words) ? Streams::kCaptureOutput : Streams::kInherit};
  launch.command.insert(launch.command.begin(), L"mlstack");
  const Finished finished = wsl.Run(launch);
  for (const std::wstring& line : Lines(FromUtf8(finished.output)))
    Print(line.starts_with(L'/') ? ToWindows(line, place.mounts) : line);
  return finished.status;
}

bool IsHelp(const std::wstring& word) {
  return word == L"--help" || word == L"-h" || word == L"help";
}

int Main(const Words& words) {
  if (words.empty()) return Forward(words);
  const Words rest(words.begin() + 1, words.end());
  if (words[0] != L"service" && words[0] != L"wsl-path") {
    if (IsHelp(words[0]) && rest.empty()) Print(kHelp);
    return Forward(words);
  }
  if (rest.size() == 1 && IsHelp(rest[0])) {
    Print(kHelp);
    return 0;
  }
  return words[0] == L"service" ? RunService(rest) : RunWslPath(rest);
}

}  // namespace
}  // namespace mlstack::windows

int wmain(int argc, wchar_t** argv) {
  try {
    return mlstack::windows::Main({argv + 1, argv + argc});
  } catch (const mlstack::windows::Failure& failure) {
    mlstack::windows::Say(L"error: " + failure.message + L"\nhint: " + failure.hint);
    return 2;
  }
}
