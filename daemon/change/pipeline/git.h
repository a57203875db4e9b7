// Has a worker run git, for source builds whose source is a repository.
#pragma once

#include "daemon/base/git_url.h"
#include "daemon/jobs/job.h"
#include "daemon/plan/builds.h"

namespace mlstack::change {

// Asks the repository which commit the source build's `ref` names now.
StatusOr<v1::Package> FindCommit(jobs::Workers& workers, jobs::Job& job, const v1::Python& python,
                                 const plan::SourceBuild& source);

// Returns a folder that holds the checkout as source/, with its submodules.
StatusOr<jobs::Scratch> CheckOut(jobs::Workers& workers, jobs::Job& job, const v1::Python& python,
                                 const plan::SourceBuild& source, const base::GitOrigin& origin);

}  // namespace mlstack::change
