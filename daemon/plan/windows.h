#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::plan {

// The catalog as it holds on native Windows, where nothing is built and Triton is another project.
Catalog ForWindows(Catalog catalog);

v1::Python WindowsPython(const Catalog& catalog);

// The PowerShell that installs these packages.
std::string WindowsScript(const Catalog& catalog, const v1::Generation& generation);

}  // namespace mlstack::plan
