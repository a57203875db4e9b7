// Describes what a stack or a channel offers to a project that was written for CUDA: its PyTorch,
// and which of the catalog's substitutes serve its GPUs and its ROCm release.
#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/project.pb.h"

namespace mlstack::plan {

// Returns the channel and the substitutes for a recipe, without any build.
v1::StackOffer OfferFor(const Catalog& catalog, const v1::Recipe& recipe);

// `wanted` has the GPUs that a new stack would be built for. `channel` may be empty.
v1::StackOffer OfferFor(const Catalog& catalog, const v1::Generation& generation,
                        const v1::Recipe& wanted, const std::string& channel);

}  // namespace mlstack::plan
