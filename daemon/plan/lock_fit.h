// Checks that a lock (an exported list of a stack's exact packages) suits this machine, and makes a
// plan from it.
#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/job.pb.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::plan {

// Refuses a lock that this machine cannot run or its catalog forbids. Otherwise the plan gets the
// lock's recipe and packages, with this machine's GPUs and `python`. If `targets` is given, the
// lock must have kernels for those instead of for this machine's GPUs.
Status FitLock(const Catalog& catalog, const v1::Machine& machine, const v1::Python& python,
               const Strings& targets, const v1::Generation& lock, v1::Plan& plan);

// Refuses targets for which the recipe has no kernels.
Status CheckTargets(const v1::Recipe& recipe, const Strings& targets);

}  // namespace mlstack::plan
