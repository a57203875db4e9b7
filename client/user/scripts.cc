#include "client/user/scripts.h"

#include "client/user/owner.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {

StatusOr<int> RunScript(const std::string& python, string_view script, string_view input) {
  if (!Exists(python))
    return Failure(StrCat("the stack's Python, ", python, ", is gone"), "run `mlstack repair`");
  ASSIGN_OR_RETURN(const UniqueFd text, MemoryFile(input));
  // A user's own daemon may name a Python of theirs.
  return AsOwnerOf(python, [&]() -> StatusOr<int> {
    ASSIGN_OR_RETURN(
        const pid_t pid,
        Spawn({.argv = {python, "-I", "-S", "-B", "-c", std::string(ClientScripts().at(script))},
               .environment = ActsForAnother() ? Shareable(CurrentVariables()) : CurrentVariables(),
               .descriptors = {text.get(), STDERR_FILENO, STDERR_FILENO}}));
    return Wait(pid);
  });
}

}  // namespace mlstack
