#include "client/cli/enter.h"
#include "common/base/process.h"

namespace mlstack::cli {
namespace {

StatusOr<int> Subshell(Daemon& daemon, const Invocation& invocation) {
  ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, invocation));
  if (::isatty(STDIN_FILENO) != 0) {
    Say(StrCat("Entering generation ", launch.generation(), " of stack ", launch.stack(),
               ". Type `exit` to leave."));
  }
  return Enter(launch, {invocation.shell.empty() ? GetVariable("SHELL").value_or("/bin/sh")
                                                 : invocation.shell});
}

}  // namespace

const Command kSubshell = {
    .name = "shell",
    .summary = "Start a shell in a stack",
    .details =
        R"(The shell keeps its generation until you leave it. If your shell's start-up
files put another Python first on PATH, use `mlstack env` in it instead.

Example:
  mlstack shell --stack old)",
    .options = kStack | kShell,
    .run = Subshell};

}  // namespace mlstack::cli
