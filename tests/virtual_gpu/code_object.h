#pragma once

#include <cstdint>
#include <string>

namespace virtual_gpu {

// Returns the name of the kernel whose descriptor is at this address, or "" if the descriptor is in
// no code object. The runtime's loader copies a code object's ELF header and symbols to the GPU.
std::string KernelName(uint64_t descriptor);

}  // namespace virtual_gpu
