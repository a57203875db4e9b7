#pragma once

#include "daemon/plan/builds.h"
#include "daemon/service/wiring.h"

namespace mlstack {

// Asks the recipe's repository which commit it means now.
StatusOr<v1::Package> FindCommit(Context& context, Job& job, const v1::Python& python,
                                 const BuildRecipe& recipe);

// The folder holds the checkout as source/, with its submodules.
StatusOr<Scratch> CheckOut(Context& context, Job& job, const v1::Python& python,
                           const BuildRecipe& recipe, const GitOrigin& origin);

}  // namespace mlstack
