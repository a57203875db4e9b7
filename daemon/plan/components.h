// Adds components (the catalog's installable items) to a recipe and removes them, with their
// dependencies. A recipe is the record of all that a plan decided for a stack.
#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::plan {

const v1::InstalledComponent* FindInstalled(const v1::Recipe& recipe, const std::string& id);

// What an install adds besides components.
struct Additions {
  // By the id of a component that is named: the new bound on its version.
  std::map<std::string, std::string> bounds;
  // Requirements on plain packages.
  Strings packages;
};

// Sets the plan's components to those of `previous` (which may be empty), plus `ids` and what
// they depend on. A component that is not named keeps the requirements it was installed with.
Status AddComponents(const Catalog& catalog, const v1::Recipe& previous, const Strings& ids,
                     v1::Plan& plan, const Additions& additions = {});

// Returns `previous` without `ids`, and without the dependencies that only they needed.
StatusOr<v1::Recipe> RemoveComponents(const v1::Recipe& previous, const Strings& ids);

// Maps names, aliases and the names of plain packages to component ids. A component need not be
// installed, and an installed one need not be in the catalog.
StatusOr<Strings> InstalledIds(const Catalog& catalog, const v1::Recipe& recipe,
                               const Strings& names);

// Like InstalledIds, but fails with NOT_FOUND if a component is not installed.
StatusOr<Strings> RequireInstalled(const Catalog& catalog, const v1::Generation& generation,
                                   const Strings& names);

// Returns what the components require and recommend, without the PyTorch set's exact versions.
Strings DirectRequirements(const v1::Recipe& recipe);

// Returns the package whose version is shown as the component's, or null.
const v1::Package* MainPackage(const Catalog& catalog, const v1::InstalledComponent& component,
                               const google::protobuf::RepeatedPtrField<v1::Package>& packages);
// Whether the component's main package is a core package: torch, Triton or part of ROCm.
bool IsCore(const Catalog& catalog, const v1::Generation& generation, const std::string& id);

// Returns the component's tier (how far it is trusted) on this machine. `passed` holds the result
// of each component's last check here: a pass makes a candidate validated, and a failure makes a
// validated component a candidate.
v1::Tier LocalTier(const Catalog& catalog, const std::string& id,
                   const std::map<std::string, bool>& passed);

}  // namespace mlstack::plan
