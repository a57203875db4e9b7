#include "client/cli/enter.h"
#include "client/shell_code.h"
#include "common/process.h"

namespace mlstack::cli {
namespace {

StatusOr<int> Env(Daemon& daemon, const Invocation& invocation) {
  const auto shell = invocation.shell.empty()
                         ? ShellNamed(GetVariable("SHELL").value_or("")).value_or(Shell::kPosix)
                         : ShellNamed(invocation.shell);
  if (!shell) {
    return BadInput(StrCat("cannot write code for the shell `", invocation.shell, "`"),
                    "give --shell bash, zsh or fish, or use --json");
  }
  ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, invocation));
  const v1::Environment changes = ChangesFor(launch, launch.current());
  if (invocation.json) {
    PrintJson(changes);
  } else {
    PrintExactly(ShellCode(changes, *shell));
  }
  return 0;
}

}  // namespace

const Command kEnv = {
    .name = "env",
    .summary = "Print the shell code that enters a stack",
    .details =
        R"x(Programs that you then start use whichever generation is active at the time. A GPU
override or device mask of your own is left alone. Run it again after a change
of channel, which can change the GPU settings.

Examples:
  eval "$(mlstack env)"                 # bash, zsh
  mlstack env --shell fish | source)x",
    .options = kStack | kShell | kJson,
    .run = Env};

}  // namespace mlstack::cli
