#include "client/windows/wsl.h"

#include <windows.h>

#include <cstdlib>

#include "client/windows/arguments.h"
#include "client/windows/failure.h"

namespace mlstack::windows {

Wsl Wsl::Find() {
  Wsl wsl;
  // A search would begin in the current folder, where anyone may have left a wsl.exe.
  wsl.program_.resize(MAX_PATH);
  wsl.program_.resize(GetSystemDirectoryW(wsl.program_.data(), MAX_PATH));
  wsl.program_ += L"\\wsl.exe";
  if (GetFileAttributesW(wsl.program_.c_str()) == INVALID_FILE_ATTRIBUTES)
    throw Failure{L"WSL is not installed: there is no " + wsl.program_,
                  L"on Windows 11, run `wsl --install` as an administrator"};
  if (const wchar_t* chosen = _wgetenv(L"MLSTACK_WSL_DISTRO")) wsl.distro_ = chosen;
  // wsl.exe takes quotes for a part of the name, so no name that needs them can be given.
  if (Quoted(wsl.distro_) != wsl.distro_ && !wsl.distro_.empty())
    throw Failure{L"MLSTACK_WSL_DISTRO has a space or a quote in it: [" + wsl.distro_ + L"]",
                  L"set it to a name from `wsl --list`"};
  return wsl;
}

Finished Wsl::Run(const Launch& launch) const {
  std::wstring line = distro_.empty() ? L"" : L"-d " + distro_ + L" ";
  if (launch.as_root) line += L"-u root ";
  // wsl.exe knows no escapes before --exec. Folders of Windows hold no quotes.
  line += L"--cd \"" + launch.folder + L"\" --exec";
  for (const std::wstring& word : launch.command) line += L" " + Quoted(word);
  // wsl.exe writes its own messages in UTF-16 unless this is set. Versions before 0.64 ignore it,
  // so their zero bytes are dropped, which keeps ASCII readable.
  SetEnvironmentVariableW(L"WSL_UTF8", L"1");
  Finished finished = RunProgram(program_, line, launch.streams);
  std::erase(finished.output, '\0');
  return finished;
}

}  // namespace mlstack::windows
