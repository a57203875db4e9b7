#include "client/rpc/password_agent.h"

#include <csignal>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {

StatusOr<std::unique_ptr<PasswordAgent>> PasswordAgent::Start() {
  const auto program = FindProgram("pkttyagent", kSystemPath);
  const auto self = ReadProcessFacts(::getpid());
  if (!program || !self) return Failure("pkttyagent is not installed");
  // --fallback is left out, since polkit ignores a fallback agent for a process without a login
  // session.
  ASSIGN_OR_RETURN(Pipe ready, MakePipe());
  ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.argv = {*program, "--process", StrCat(::getpid(), ",", self->start_time),
                      "--notify-fd", "3"},
             .environment = CurrentVariables(),
             .descriptors = {STDIN_FILENO, STDERR_FILENO, STDERR_FILENO, ready.write.get()}}));
  ready.write.reset();
  // pkttyagent closes the pipe once it has registered with polkit.
  ReadAll(ready.read.get(), "pkttyagent").IgnoreError();
  return std::unique_ptr<PasswordAgent>(new PasswordAgent(pid));
}

PasswordAgent::~PasswordAgent() {
  ::kill(pid_, SIGTERM);
  Wait(pid_);
}

}  // namespace mlstack
