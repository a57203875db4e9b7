// Asks polkit whether a caller may perform an action.
#pragma once

#include <functional>
#include <string>

#include "common/base/status.h"
#include "daemon/base/bus/caller.h"

namespace mlstack::base {

enum class PolkitAnswer : uint8_t { kYes, kNeedsPassword, kNo };

// With `interactive`, polkit may ask the user for a password. The call then waits until the user
// answers, `abandoned` returns true, or five minutes pass. An error means that polkit gave no
// answer.
StatusOr<PolkitAnswer> AskPolkit(const Caller& caller, const std::string& action, bool interactive,
                                 const std::function<bool()>& abandoned);

}  // namespace mlstack::base
