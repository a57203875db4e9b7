// Searches a channel's index for a complete PyTorch set: torch (the "anchor") and the packages that
// must match it, such as torchvision and the device wheels that hold each GPU's kernels. All have
// one stamp, which is the ROCm release that they were built for.
#pragma once

#include <optional>
#include <string>

#include "daemon/catalog/catalog.h"
#include "daemon/plan/known_bad.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::plan {

// One PyTorch build, with every wheel that it needs for some GPUs. For a stack without PyTorch, it
// is one ROCm release, which has a stamp and no exact versions.
struct ReleaseSet {
  Version anchor;
  std::string stamp;
  Strings exact_versions;
};

struct SetSearch {
  std::optional<ReleaseSet> found;
  // The newer builds, each with why it was passed over.
  Strings skipped;
};

struct SetWanted {
  // Requirements on the packages of the set. If there are any, one of them is on the anchor.
  Strings requirements;
  Strings targets;
  // Requirements on other packages that are built for each ROCm release, such as `rocm` itself and
  // MIGraphX. Each must have a build with the set's stamp.
  Strings rocm_requirements;
  // If not empty, the only stamp that the set may have.
  std::string stamp;
};

// Returns the package whose versions the search goes through: the anchor, or in a stack without
// PyTorch one of ROCm's own. It is "" if the stack has neither, and so needs no set.
std::string LeaderOf(const Catalog& catalog, const SetWanted& wanted);

// Whether the package is one of the set that a stack can go without.
bool IsOptionalMember(const Catalog& catalog, const std::string& name);

// The names of one member of the set and of its device wheels.
Strings MemberNames(const Catalog& catalog, const catalog::Channel& channel,
                    const std::string& name, const Strings& targets);

// Returns the packages whose index pages the search reads.
Strings SetNames(const Catalog& catalog, const catalog::Channel& channel, const SetWanted& wanted);

// Whether the index has the anchor's kernels in wheels of their own, as the channel's layout says.
bool ListsDeviceWheels(const Catalog& catalog, const catalog::Channel& channel,
                       const SetWanted& wanted, const worker::Listings& listings);

// The newest set within the channel's bounds in which every wheel exists for this Python, with
// one stamp, and none is known to be bad.
SetSearch FindReleaseSet(const Catalog& catalog, const catalog::Channel& channel,
                         const SetWanted& wanted, const KnownBad& known_bad,
                         const worker::Listings& listings, const v1::Python& python);

// Returns the best complete set for each of the anchor's versions, newest first. Each has those of
// the `optional` members that pair with it.
std::vector<ReleaseSet> ListReleaseSets(const Catalog& catalog, const catalog::Channel& channel,
                                        const SetWanted& wanted, const KnownBad& known_bad,
                                        const worker::Listings& listings, const v1::Python& python,
                                        const Strings& optional);

// Returns the exact versions that add the optional member `name` to the set of `anchor`. If the
// index has no matching build, the result is a NotFound error that says why.
StatusOr<Strings> FindOptionalMember(const Catalog& catalog, const catalog::Channel& channel,
                                     const SetWanted& wanted, const KnownBad& known_bad,
                                     const worker::Listings& listings, const v1::Python& python,
                                     const Version& anchor, const std::string& name);

// Returns name patterns for ROCm's own packages, whose whole version is the stamp.
Strings StampVersioned(const catalog::Layout& layout);

// Whether, in some layout, the package is one of ROCm's own.
bool IsRocmPackage(const Catalog& catalog, const std::string& name);

// Returns the ROCm release of the generation's own ROCm packages, or "" if it has none. Unlike the
// recipe's stamp, this also works for a stack that an older mlstack built without PyTorch.
std::string InstalledRocmStamp(const Catalog& catalog, const v1::Generation& generation);

}  // namespace mlstack::plan
