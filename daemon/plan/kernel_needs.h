#pragma once

#include <string>

#include "daemon/catalog/catalog.h"

// What it means for a stack when a package has no kernels for one of its GPUs.

namespace mlstack::plan {

// Whether the stack is useless if this package lacks them. That holds for the core packages and
// for those that a component names. A mere dependency often has kernels only for an optional back
// end, so the component's check decides for it.
bool NeedsOwnKernels(const Catalog& catalog, const v1::Generation& generation,
                     const std::string& package);

// The next step for a user whose channel lacks kernels for `gfx` although the catalog lists it.
std::string AdviceOnOtherChannels(const Catalog& catalog, const v1::Recipe& recipe,
                                  const std::string& gfx);

}  // namespace mlstack::plan
