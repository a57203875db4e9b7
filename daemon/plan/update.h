#pragma once

#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack::plan {

// What a change may move although it is installed.
struct MovablePackages {
  // torch, Triton and ROCm, which move only together.
  bool core = false;
  Strings packages;
  // A pinned component whose pin is not to be heeded, to see what it misses.
  std::string despite_pin;
};

// The generation as the planner should see it: without what may move.
v1::Generation Loosened(const Catalog& catalog, v1::Generation previous,
                        const MovablePackages& movable);

// The packages that a component asks for itself, and its main one.
Strings OwnPackages(const Catalog& catalog, const v1::Generation& generation,
                    const v1::InstalledComponent& component);

// Refuses a plan with a file that is neither installed nor in `allowed`.
Status CheckWithin(const std::vector<v1::Package>& allowed, const v1::Generation& previous,
                   const v1::Plan& plan);

// "name==version" for the main package of each pinned component.
std::map<std::string, std::string> PinnedVersions(const Catalog& catalog,
                                                  const v1::Generation& generation,
                                                  const Strings& pins);
// Refuses a plan that moves one of those.
Status CheckPins(const Catalog& catalog, const v1::Generation& previous, const Strings& pins,
                 const v1::Plan& plan);

// The smallest step comes first.
enum class Step : uint8_t { kNone, kPatch, kBuild, kPrerelease, kMinor, kMajor, kDowngrade };
Step StepBetween(const std::string& from, const std::string& to);

struct UpdateFacts {
  bool named = false;
  bool core = false;
  // The pinned component that stands in the way, or "".
  std::string pinned;
  // "name==version" of what a rollback has left, and of the update's files that are yanked.
  Strings rolled_back;
  Strings yanked;
};
// Sets the risk, the reason and `selected` of an item that has its versions, tier and changes.
void Classify(const UpdateFacts& facts, const v1::UpdateRequest& request, v1::UpdateItem& item);

// Whether the item's changes could still be made to the generation.
bool IsPending(const v1::UpdateItem& item, const v1::Generation& active);

}  // namespace mlstack::plan
