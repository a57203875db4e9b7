#pragma once

#include "daemon/plan/system_steps.h"
#include "daemon/service/wiring.h"

namespace mlstack {

// Fetches the repository's key, and refuses it unless every key in the file has a pinned
// fingerprint.
StatusOr<std::string> FetchSigningKey(Context& context, const catalog::Repository& repository,
                                      Job& job);

// Runs them as root, outside the daemon's own confinement. A command that has begun is never
// stopped, and one that finds the lock held is tried again. After a failure, the files are put back
// as they were, so that a bad repository does not break the next update.
Status RunSystemSteps(const std::vector<SystemStep>& steps, const Variables& network, Job& job);

}  // namespace mlstack
