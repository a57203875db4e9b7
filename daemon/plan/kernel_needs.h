// Decides whether it matters that a package has no kernels for one of a stack's GPUs, and what to
// advise.
#pragma once

#include <string>

#include "daemon/catalog/catalog.h"

namespace mlstack::plan {

// Whether the stack is useless if this package lacks kernels. That holds for the core packages and
// for those that a component names. A mere dependency often has kernels only for an optional back
// end, so the component's check decides for it.
bool NeedsOwnKernels(const Catalog& catalog, const v1::Generation& generation,
                     const std::string& package);

// The next step for a user whose channel lacks kernels for `gfx` although the catalog lists it.
std::string AdviceOnOtherChannels(const Catalog& catalog, const v1::Recipe& recipe,
                                  const std::string& gfx);

}  // namespace mlstack::plan
