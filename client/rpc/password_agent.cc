#include "client/rpc/password_agent.h"

#include <csignal>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {

StatusOr<std::unique_ptr<PasswordAgent>> PasswordAgent::Start() {
  const auto program = FindProgram("pkttyagent", kSystemPath);
  const auto self = ReadProcessFacts(::getpid());
  if (!program || !self) return Failure("pkttyagent is not installed");
  // Not with --fallback, which polkit ignores for a process that has no login session.
  ASSIGN_OR_RETURN(Pipe ready, MakePipe());
  ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.argv = {*program, "--process", StrCat(::getpid(), ",", self->start_time),
                      "--notify-fd", "3"},
             .environment = CurrentVariables(),
             .descriptors = {STDIN_FILENO, STDERR_FILENO, STDERR_FILENO, ready.write.get()}}));
  ready.write.reset();
  // It closes the pipe once polkit knows of it.
  ReadAll(ready.read.get(), "pkttyagent").IgnoreError();
  return std::unique_ptr<PasswordAgent>(new PasswordAgent(pid));
}

PasswordAgent::~PasswordAgent() {
  ::kill(pid_, SIGTERM);
  Wait(pid_);
}

}  // namespace mlstack
