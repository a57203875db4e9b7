#include "client/windows/service.h"

#include <algorithm>

#include "client/windows/distro.h"
#include "client/windows/failure.h"

namespace mlstack::windows {
namespace {

// The socket unit is included, since a listening socket would start a stopped daemon again.
Finished Systemctl(const Wsl& wsl, const std::wstring& verb, Streams streams) {
  return wsl.Run({.command = {L"systemctl", verb, L"mlstackd.socket", L"mlstackd.service"},
                  .as_root = true,
                  .streams = streams});
}

int ShowState(const Wsl& wsl, const std::wstring& distro) {
  const Words states =
      Lines(FromUtf8(Systemctl(wsl, L"is-active", Streams::kCaptureOutput).output));
  if (states.size() != 2)
    throw Failure{L"systemctl in " + distro + L" did not tell mlstackd's state",
                  L"run `systemctl status mlstackd` there"};
  Print(L"mlstackd in " + distro + L": service " + states[1] + L", socket " + states[0]);
  return states[1] != L"failed" && std::ranges::count(states, L"active") > 0 ? 0 : 1;
}

}  // namespace

int RunService(const Words& words) {
  const std::wstring verb = words.size() == 1 ? words[0] : L"";
  if (verb != L"start" && verb != L"stop" && verb != L"status")
    throw Failure{L"service needs one of start, stop and status", L"see `mlstack --help`"};
  const Wsl wsl = Wsl::Find();
  const Distro distro = Examine(wsl);
  RequireReady(distro);
  const std::wstring& name = distro.mounts.distro;
  if (verb == L"status") return ShowState(wsl, name);
  if (Systemctl(wsl, verb, Streams::kInherit).status != 0) {
    Say(L"error: systemctl could not " + verb + L" mlstackd in " + name + L"\nhint: see `wsl -d " +
        name + L" -u root journalctl -u mlstackd`");
    return 1;
  }
  Say((verb == L"start" ? L"Started mlstackd in " : L"Stopped mlstackd in ") + name);
  return 0;
}

}  // namespace mlstack::windows
