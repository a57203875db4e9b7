// Plans an install for native Windows, and writes the PowerShell script that performs it there.
#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::plan {

// Returns the catalog adapted to native Windows, where nothing is built from source and Triton
// comes from another project.
Catalog ForWindows(Catalog catalog);

v1::Python WindowsPython(const Catalog& catalog);

// Returns the script that installs the generation's packages.
std::string WindowsScript(const Catalog& catalog, const v1::Generation& generation);

}  // namespace mlstack::plan
