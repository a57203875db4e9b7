#include "client/cli/command.h"

#include "common/base/process.h"

namespace mlstack::cli {

Status AskToGoAhead(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const bool agreed, invocation.yes ? true : Confirm("Go ahead?"));
  return agreed ? absl::OkStatus() : Failure("declined: nothing was changed");
}

bool WantsUnseal(const Invocation& invocation) {
  return invocation.unseal || Contains(Strings{"1", "true", "yes"},
                                       Folded(GetVariable("MLSTACK_UNSEAL_CORE").value_or("")));
}

StatusOr<uint32_t> GenerationNumber(const std::string& word) {
  const auto number = ParseUnsigned(word);
  if (number && *number <= UINT32_MAX) return *number;
  return BadInput(StrCat("`", word, "` is not the number of a generation"),
                  "run `mlstack history` to see the generations");
}

}  // namespace mlstack::cli
