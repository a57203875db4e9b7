// Adds optional members of the PyTorch set, such as torchaudio, to a plan. Such a package must
// never decide which torch a stack gets or whether a plan succeeds, so the plan is made without it,
// and it is then added if it fits.
#pragma once

#include <string>
#include <vector>

#include "daemon/plan/release.h"

namespace mlstack::plan {

struct OptionalMember {
  // The component that recommends the package.
  std::string component;
  std::string requirement;
};

// Takes the optional members out of the recipe's recommendations, and returns those to try later.
// A member stays in the recipe if the stack keeps it as installed. Whenever torch may move, the
// catalog's recommendations are tried anew.
std::vector<OptionalMember> DeferOptionalMembers(const ReleaseInputs& inputs, v1::Recipe& recipe);

// The index pages that ExactVersionsToAdd needs.
Strings NamesToList(const Catalog& catalog, const v1::Recipe& recipe, const OptionalMember& member);

// Returns exact requirements that add the member to a resolved plan, or a NotFound error that says
// why none does.
StatusOr<Strings> ExactVersionsToAdd(const ReleaseInputs& inputs, const worker::Listings& listings,
                                     const v1::Plan& plan, const OptionalMember& member);

// Returns a task that resolves the plan again with these exact versions, and cannot move its torch.
worker::ResolveTask WithExactVersions(const Catalog& catalog, const v1::Plan& plan,
                                      const Strings& versions, worker::ResolveTask task);

// Records that the recipe has the member.
void AddOptionalMember(const OptionalMember& member, const Strings& versions, v1::Recipe& recipe);

}  // namespace mlstack::plan
