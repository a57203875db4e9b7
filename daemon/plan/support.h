#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::plan {

// The component as it is in this channel: with the keys of its `on` table for the channel, else for
// the channel's layout, else for "cpu".
catalog::Component OnChannel(const Catalog& catalog, const std::string& id,
                             const std::string& channel);

// Why it, or something that it depends on, cannot be had with the recipe's channel and GPUs.
Status CheckSupport(const Catalog& catalog, const std::string& id, const v1::Recipe& recipe);

// The first two of the recipe's components that cannot share a stack.
Status CheckConflicts(const Catalog& catalog, const v1::Recipe& recipe);

}  // namespace mlstack::plan
