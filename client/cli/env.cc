#include "client/cli/enter.h"
#include "client/shell/env_file.h"
#include "common/base/process.h"
#include "common/rocm/launch.h"

namespace mlstack::cli {
namespace {

StatusOr<int> WriteEnvFiles(Daemon& daemon, const Invocation& invocation) {
  const auto home = GetVariable("HOME");
  if (!home)
    return BadInput("HOME is not set", "set it to the folder that is to hold .mlstack_env");
  v1::Environment changes;
  if (!invocation.remove) {
    ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, invocation));
    changes = LaunchEnvironment(invocation.generation ? launch.path() : launch.current(),
                                launch.gpus(), ReadKfdNodes(launch.sysroot()), {});
  }
  const std::string config = GetVariable("XDG_CONFIG_HOME").value_or(JoinPath(*home, ".config"));
  for (const auto& [path, shell] :
       {std::pair{JoinPath(*home, ".mlstack_env"), Shell::kPosix},
        std::pair{JoinPath(config, "fish/conf.d/mlstack_env.fish"), Shell::kFish}}) {
    ASSIGN_OR_RETURN(const bool changed, WriteBlock(path, StartUpCode(changes, shell)));
    Say(StrCat(path, !changed            ? " is as it should be"
                     : invocation.remove ? " no longer enters the stack"
                                         : " is written"));
  }
  if (!invocation.remove)
    Say("fish reads its file by itself. For bash or zsh, add to their rc file:\n  . "
        "~/.mlstack_env");
  if (invocation.json) PrintJson(changes);
  return 0;
}

StatusOr<int> Env(Daemon& daemon, const Invocation& invocation) {
  if (invocation.write || invocation.remove) return WriteEnvFiles(daemon, invocation);
  const auto shell = invocation.shell.empty()
                         ? ShellNamed(GetVariable("SHELL").value_or("")).value_or(Shell::kPosix)
                         : ShellNamed(invocation.shell);
  if (!shell) {
    return BadInput(StrCat("cannot write code for the shell `", invocation.shell, "`"),
                    "give --shell bash, zsh or fish, or use --json");
  }
  ASSIGN_OR_RETURN(const v1::Launch launch, FindLaunch(daemon, invocation));
  const v1::Environment changes =
      ChangesFor(launch, invocation.generation ? launch.path() : launch.current());
  if (invocation.json) {
    PrintJson(changes);
  } else {
    PrintExactly(ShellCode(changes, *shell));
  }
  return 0;
}

constexpr std::array kEnvFlags = {
    Flag{"--write", &Invocation::write,
         "Put it in ~/.mlstack_env and fish's conf.d, keeping your own lines"},
    Flag{"--remove", &Invocation::remove, "Take it out of those files again"}, kGenerationFlag};

}  // namespace

const Command kEnv = {
    .name = "env",
    .summary = "Print the shell code that enters a stack",
    .details =
        R"x(Programs that you then start use whichever generation is active at the time. A
GPU override or device mask of your own is left alone. Run it again after a
change of channel, which can change the GPU settings.

Examples:
  eval "$(mlstack env)"                 # bash, zsh
  mlstack env --shell fish | source)x",
    .options = kStack | kShell | kJson,
    .flags = kEnvFlags,
    .run = Env};

}  // namespace mlstack::cli
