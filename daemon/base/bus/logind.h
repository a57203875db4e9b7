#pragma once

#include <memory>
#include <string>

namespace mlstack::base {

// Asks logind to hold off shutdown and sleep while the result lives. It does not wait for the
// answer, and does nothing where there is no logind.
std::shared_ptr<void> InhibitShutdown(const std::string& why);

}  // namespace mlstack::base
