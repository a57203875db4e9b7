// Finds the GPU targets for which rocBLAS has Tensile libraries, the separate files that hold its
// matrix kernels. rocBLAS aborts the process at the first matrix product if the GPU's is missing.
#pragma once

#include <optional>
#include <string>

#include "common/base/text.h"

namespace mlstack {

// In the catalog's `libraries.optional_kernels`, this name turns off the checks of these files.
inline constexpr char kRocblas[] = "rocblas";

// If `path` is a rocBLAS library, returns the folder in which it looks for its Tensile libraries.
// That folder need not exist.
std::optional<std::string> TensileFolderOf(const std::string& path);

// Returns the sorted targets that rocBLAS can serve from `folders`. It reads only file names.
Strings TensileTargets(const Strings& folders);

// "rocBLAS has Tensile libraries for gfx1030, gfx1100", for a message.
std::string DescribeTensileTargets(const Strings& targets);

}  // namespace mlstack
