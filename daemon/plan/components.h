#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack {

const v1::InstalledComponent* FindInstalled(const v1::Recipe& recipe, const std::string& id);

// Sets the plan's components to those of `previous` (which may be empty), plus `ids` and what
// they depend on. A component that is not named keeps the requirements it was installed with.
Status AddComponents(const Catalog& catalog, const v1::Recipe& previous, const Strings& ids,
                     v1::Plan& plan);

// `previous` without `ids`, and without what was there only for them.
StatusOr<v1::Recipe> RemoveComponents(const v1::Recipe& previous, const Strings& ids);

// The ids of the installed components that `names` mean.
StatusOr<Strings> InstalledIds(const Catalog& catalog, const v1::Recipe& recipe,
                               const Strings& names);

// What the components ask for themselves, without the pins.
Strings DirectRequirements(const v1::Recipe& recipe);

// Whether the catalog changed what one of the installed components requires. Only then may an
// install move torch or ROCm within a channel.
bool RecipeWasRewritten(const v1::Recipe& previous, const v1::Recipe& next);

}  // namespace mlstack
