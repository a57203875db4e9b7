#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::plan {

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

// The same, but NOT_FOUND for one that is not installed.
StatusOr<Strings> RequireInstalled(const Catalog& catalog, const v1::Generation& generation,
                                   const Strings& names);

// What the components ask for themselves, without the pins.
Strings DirectRequirements(const v1::Recipe& recipe);

// The package whose version is the component's, or null.
const v1::Package* MainPackage(const Catalog& catalog, const v1::InstalledComponent& component,
                               const google::protobuf::RepeatedPtrField<v1::Package>& packages);
// Whether that is torch, Triton or part of ROCm.
bool IsCore(const Catalog& catalog, const v1::Generation& generation, const std::string& id);

// A candidate whose last check here passed is validated, and a validated one whose check failed is
// a candidate.
v1::Tier LocalTier(const Catalog& catalog, const std::string& id,
                   const std::map<std::string, bool>& passed);

}  // namespace mlstack::plan
