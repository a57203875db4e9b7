#pragma once

#include <functional>
#include <string>

#include "common/base/status.h"
#include "daemon/base/bus/caller.h"

namespace mlstack::base {

enum class PolkitAnswer : uint8_t { kYes, kNeedsPassword, kNo };

// Asks polkit on the system bus. With `interactive`, polkit may ask the user for a password, and
// this waits until that is done, `abandoned` says so, or five minutes pass. The error is for a
// machine where polkit cannot be asked.
StatusOr<PolkitAnswer> AskPolkit(const Caller& caller, const std::string& action, bool interactive,
                                 const std::function<bool()>& abandoned);

}  // namespace mlstack::base
