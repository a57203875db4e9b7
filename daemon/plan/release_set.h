#pragma once

#include <optional>
#include <string>

#include "daemon/catalog/catalog.h"
#include "daemon/plan/known_bad.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack {

// One PyTorch build, with every wheel that it needs for some GPUs.
struct ReleaseSet {
  Version anchor;
  std::string stamp;
  Strings pins;
};

struct SetSearch {
  std::optional<ReleaseSet> found;
  // The newer builds, each with why it was passed over.
  Strings skipped;
};

struct SetWanted {
  // Requirements on the packages of the set; one is on the anchor.
  Strings requirements;
  Strings targets;
};

// The index pages that the search reads.
Strings SetNames(const Catalog& catalog, const catalog::Channel& channel, const SetWanted& wanted);

// Whether the index has the anchor's kernels in wheels of their own, as the channel's layout says.
bool ListsDeviceWheels(const Catalog& catalog, const catalog::Channel& channel,
                       const SetWanted& wanted, const worker::Listings& listings);

// The newest set within the channel's bounds in which every wheel exists for this Python, with
// one stamp, and none is known to be bad.
SetSearch FindReleaseSet(const Catalog& catalog, const catalog::Channel& channel,
                         const SetWanted& wanted, const KnownBad& known_bad,
                         const worker::Listings& listings, const v1::Python& python);

// The names whose whole version is the stamp.
Strings StampVersioned(const catalog::Layout& layout);

}  // namespace mlstack
