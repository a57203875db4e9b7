#pragma once

#include <hsa/hsa.h>

#include <string>

namespace virtual_gpu {

// Does the work of one of the kernels with which HIP and ROCr themselves copy and fill memory.
// Returns false if `name` is none of those. ROCr's have the empty name.
bool RunRuntimeKernel(const std::string& name, const hsa_kernel_dispatch_packet_t& packet);

}  // namespace virtual_gpu
