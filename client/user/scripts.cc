#include "client/user/scripts.h"

#include "client/user/owner.h"
#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack {

StatusOr<int> RunScript(const std::string& python, string_view script, string_view input,
                        const Strings& arguments) {
  if (!Exists(python))
    return Failure(StrCat("the stack's Python, ", python, ", is gone"), "run `mlstack repair`");
  ASSIGN_OR_RETURN(const UniqueFd text, MemoryFile(input));
  Strings argv = {python, "-I", "-S", "-B", "-c", std::string(ClientScripts().at(script))};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  // A user's own daemon may name a Python that the user controls, which root must not run as root.
  return AsOwnerOf(python, [&]() -> StatusOr<int> {
    ASSIGN_OR_RETURN(
        const pid_t pid,
        Spawn({.argv = argv,
               .environment = ActsForAnother() ? Shareable(CurrentVariables()) : CurrentVariables(),
               .descriptors = {text.get(), STDERR_FILENO, STDERR_FILENO}}));
    return Wait(pid);
  });
}

}  // namespace mlstack
