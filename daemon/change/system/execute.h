// Carries out the steps that install system packages, as root.
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/plan/system_steps.h"

namespace mlstack::change {

// Fetches the repository's key file. Fails unless the catalog lists the fingerprint of every key in
// it.
StatusOr<std::string> FetchSigningKey(jobs::Workers& workers, const catalog::Repository& repository,
                                      jobs::Job& job);

// Runs the steps as root, outside the daemon's own confinement. A command that has begun is never
// stopped, and one that finds the package manager's lock held is retried. After a failure, the
// written files are restored, so that a bad repository does not break the system's next update.
Status RunSystemSteps(const std::vector<plan::SystemStep>& steps, const Variables& network,
                      jobs::Job& job);

}  // namespace mlstack::change
