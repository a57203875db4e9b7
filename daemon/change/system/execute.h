#pragma once

#include "daemon/jobs/job.h"
#include "daemon/plan/system_steps.h"

namespace mlstack::change {

// Fetches the repository's key, and refuses it unless every key in the file has a pinned
// fingerprint.
StatusOr<std::string> FetchSigningKey(jobs::Workers& workers, const catalog::Repository& repository,
                                      jobs::Job& job);

// Runs them as root, outside the daemon's own confinement. A command that has begun is never
// stopped, and one that finds the lock held is tried again. After a failure, the files are put back
// as they were, so that a bad repository does not break the next update.
Status RunSystemSteps(const std::vector<plan::SystemStep>& steps, const Variables& network,
                      jobs::Job& job);

}  // namespace mlstack::change
