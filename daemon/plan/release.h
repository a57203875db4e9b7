// Chooses a plan's Python and its PyTorch set (see release_set.h), or keeps those of the previous
// generation. A generation is one immutable version of a stack.
#pragma once

#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::plan {

// What the choice of a release depends on, besides the plan so far.
struct ReleaseInputs {
  const Catalog& catalog;
  // The active generation, or an empty one.
  const v1::Generation& previous;
  bool wsl = false;
  // In order of preference. A Python without a path is not installed yet.
  std::vector<v1::Python> pythons;
  // Packages of the set that the resolver met although no component names them.
  Strings also_needed;
};

// Whether the core packages of the previous generation must stay as they are. To let them move
// within a channel, the planner is shown a generation without them: see Loosened.
bool IsSealed(const v1::Generation& previous, const v1::Recipe& recipe);

// Whether the previous generation's PyTorch set is kept, so that no search is needed.
bool KeepsInstalledSet(const ReleaseInputs& inputs, const v1::Recipe& recipe);

// Gives `recipe` the PyTorch set of `before`.
void CopySet(const v1::Recipe& before, v1::Recipe& recipe);

// Returns the packages whose index pages ChooseRelease needs: none if the stack keeps what it has.
Strings NamesToList(const ReleaseInputs& inputs, const v1::Recipe& recipe);

// Picks the Python and the PyTorch set, or in a stack without PyTorch the ROCm release. It drops
// the recommended packages that no index has.
Status ChooseRelease(const ReleaseInputs& inputs, const worker::Listings& listings, v1::Plan& plan);

// Returns every build of the recipe's PyTorch set that the index has, for each Python that fits.
// NamesForAllBuilds names the index pages that it needs.
std::vector<v1::TorchBuild> AllBuilds(const ReleaseInputs& inputs, const worker::Listings& listings,
                                      const v1::Recipe& recipe);
Strings NamesForAllBuilds(const ReleaseInputs& inputs, const v1::Recipe& recipe);

// Returns the set's packages that a ROCm plan holds without an exact version. If the resolver chose
// them, they would come without their kernels. In a plan with no set at all, ROCm's own packages
// count too.
Strings MembersOutsideSet(const Catalog& catalog, const v1::Plan& plan);

// Returns the exact versions in `recipe` for those packages of the set that the plan still holds.
Strings SetVersionsStillNeeded(const Catalog& catalog, const v1::Recipe& recipe,
                               const v1::Plan& plan);

}  // namespace mlstack::plan
