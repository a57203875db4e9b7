// Writes the start-up hook that applies the `variables` and `loader` settings of a stack's
// components. The hook is a .pth file, so it reaches checks, users' programs and venvs alike.
#pragma once

#include <array>
#include <string>

#include "daemon/catalog/catalog.h"

namespace mlstack::store {

// The hook's module and its .pth file, in site-packages.
inline constexpr std::array kComponentHookFiles = {"_mlstack_components.py",
                                                   "mlstack-components.pth"};

// Writes the hook into a linked generation, unless none of its components has such settings.
Status WriteComponentHook(const Catalog& catalog, const v1::Generation& generation);

}  // namespace mlstack::store
