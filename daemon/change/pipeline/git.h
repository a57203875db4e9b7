#pragma once

#include "daemon/base/git_url.h"
#include "daemon/jobs/job.h"
#include "daemon/plan/builds.h"

namespace mlstack::change {

// Asks the recipe's repository which commit it means now.
StatusOr<v1::Package> FindCommit(jobs::Workers& workers, jobs::Job& job, const v1::Python& python,
                                 const plan::SourceBuild& recipe);

// The folder holds the checkout as source/, with its submodules.
StatusOr<jobs::Scratch> CheckOut(jobs::Workers& workers, jobs::Job& job, const v1::Python& python,
                                 const plan::SourceBuild& recipe, const base::GitOrigin& origin);

}  // namespace mlstack::change
