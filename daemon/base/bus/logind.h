// Keeps the machine from shutting down or sleeping during a job, through systemd-logind.
#pragma once

#include <memory>
#include <string>

namespace mlstack::base {

// Takes an inhibitor lock that lasts as long as the returned object. The call does not wait for
// logind's answer, and does nothing if there is no logind.
std::shared_ptr<void> InhibitShutdown(const std::string& why);

}  // namespace mlstack::base
