#include "client/windows/distro.h"

#include <map>

#include "client/windows/failure.h"

namespace mlstack::windows {
namespace {

// One fixed script, because each start of wsl.exe is slow. Nothing of the user's goes into it.
constexpr wchar_t kQuestions[] =
    LR"sh(exec 2>/dev/null; echo "distro=$WSL_DISTRO_NAME"; )sh"
    LR"sh(echo "kernel=$(uname -r)"; )sh"
    LR"sh(echo "drive=$(wslpath -u C:/)"; )sh"
    LR"sh(echo "systemd=$(systemctl is-system-running)"; )sh"
    LR"sh(echo "mlstack=$(command -v mlstack)")sh";

Distro ParseAnswers(const std::wstring& text) {
  std::map<std::wstring, std::wstring> answers;
  for (const std::wstring& line : Lines(text)) {
    const size_t equals = line.find(L'=');
    answers[line.substr(0, equals)] = line.substr(equals + 1);
  }
  Distro distro;
  distro.mounts.distro = answers[L"distro"];
  if (const std::wstring& drive = answers[L"drive"]; drive.ends_with(L"/c/"))
    distro.mounts.drives = drive.substr(0, drive.size() - 2);
  // WSL 2's kernels have the name in lower case, or not at all.
  distro.wsl1 = answers[L"kernel"].ends_with(L"-Microsoft");
  distro.systemd = !answers[L"systemd"].empty() && answers[L"systemd"] != L"offline";
  distro.mlstack = !answers[L"mlstack"].empty();
  return distro;
}

// The message is in the user's language, so it is shown and not read.
Failure CannotEnter(const std::wstring& distro, const Finished& attempt) {
  std::wstring message =
      L"cannot start " +
      (distro.empty() ? L"the default WSL distro" : L"the WSL distro " + distro) +
      L": wsl.exe ended with status " + std::to_wstring(attempt.status);
  for (const std::wstring& line : Lines(FromUtf8(attempt.output))) message += L"\n  " + line;
  return {message,
          distro.empty()
              ? L"see `wsl --list --verbose`; if it has none, run `wsl --install Ubuntu-24.04`"
              : L"set MLSTACK_WSL_DISTRO to a name from `wsl --list --verbose`"};
}

}  // namespace

Distro Examine(const Wsl& wsl) {
  const Finished asked =
      wsl.Run({.command = {L"/bin/sh", L"-c", kQuestions}, .streams = Streams::kCaptureAll});
  // Warnings of wsl.exe may come first.
  const size_t begin = asked.output.find("distro=");
  if (asked.status != 0 || begin == std::string::npos) throw CannotEnter(wsl.distro(), asked);
  return ParseAnswers(FromUtf8(asked.output.substr(begin)));
}

void RequireReady(const Distro& distro) {
  const std::wstring& name = distro.mounts.distro;
  if (distro.wsl1)
    throw Failure{name + L" runs on WSL 1, which has no GPU",
                  L"run `wsl --set-version " + name + L" 2`"};
  if (!distro.systemd)
    throw Failure{L"systemd is off in " + name + L", so mlstackd cannot start",
                  L"put `systemd=true` under `[boot]` in its /etc/wsl.conf, then run "
                  L"`wsl --terminate " +
                      name + L"`"};
  if (!distro.mlstack)
    throw Failure{
        L"mlstack is not installed in " + name,
        L"install it there as on any Linux, or name another distro in MLSTACK_WSL_DISTRO"};
}

}  // namespace mlstack::windows
