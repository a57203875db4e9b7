// Detects a packaging fault in kpack archives, the files in which ROCm keeps a library's GPU
// kernels apart from the library.
#pragma once

#include <string>

namespace mlstack {

// Whether `path` is a nearly empty kpack archive that hides the real one. The runtime reads only
// the archive that names the most of the GPU's features, so a stub "torch_gfx90a:xnack-.kpack"
// beside a full "torch_gfx90a.kpack" makes every kernel fail with hipErrorInvalidImage.
bool IsStubArchive(const std::string& path);

}  // namespace mlstack
