#include "client/cli/as_owner.h"

#include "client/rpc/connect.h"
#include "client/user/owner.h"
#include "common/base/files.h"

namespace mlstack::cli {
namespace {

std::string BelowHome(const char* variable, const char* usual, const std::string& rest) {
  const std::string home = GetVariable("HOME").value_or("/");
  return JoinPath(GetVariable(variable).value_or(JoinPath(home, usual)), rest);
}

Strings PlacesOfWork(const Command& command, const Invocation& invocation) {
  const std::string first = invocation.arguments.empty() ? "" : invocation.arguments[0];
  // Root may list and release anyone's venvs, which touches none of their files.
  if (&command == &kVenv && !first.empty() && !invocation.list && !invocation.release)
    return {first, JoinPath(first, "bin"), JoinPath(first, "lib")};
  if (&command == &kApp) {
    return {invocation.unit ? BelowHome("XDG_CONFIG_HOME", ".config", "systemd/user")
                            : BelowHome("XDG_DATA_HOME", ".local/share", "mlstack/apps/" + first)};
  }
  if (&command == &kEnv && (invocation.write || invocation.remove)) {
    return {BelowHome("HOME", "", ".mlstack_env"),
            BelowHome("XDG_CONFIG_HOME", ".config", "fish/conf.d/mlstack_env.fish")};
  }
  return {};
}

}  // namespace

Status BecomeOwner(const Command& command, const Invocation& invocation) {
  const auto user = FirstOwner(PlacesOfWork(command, invocation));
  if (!user) return absl::OkStatus();
  // Where root's daemon is started on demand, the user would start another. The command reports a
  // failure itself, if it needs a daemon.
  ConnectToDaemon(true, Daemon::Options().patience).IgnoreError();
  return Become(*user);
}

}  // namespace mlstack::cli
