#pragma once

#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack {

// What the choice of a release depends on, besides the plan so far.
struct ReleaseInputs {
  const Catalog& catalog;
  // The active generation, or an empty one.
  const v1::Generation& previous;
  bool wsl = false;
  // The resolver met the anchor although no component requires it by name.
  bool anchor_is_needed = false;
};

// Whether the core packages of the previous generation must stay as they are.
bool IsSealed(const v1::Generation& previous, const v1::Recipe& recipe);

// The index pages that ChooseRelease needs. There are none while the stack keeps what it has.
Strings NamesToList(const ReleaseInputs& inputs, const v1::Recipe& recipe);

// Picks the Python and the PyTorch set, and drops the recommended packages that no index has.
// `pythons` are in order of preference; one without a path is yet to be installed.
Status ChooseRelease(const ReleaseInputs& inputs, const worker::Listings& listings,
                     const std::vector<v1::Python>& pythons, v1::Plan& plan);

}  // namespace mlstack
