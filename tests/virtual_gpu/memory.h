// The GPUs' memory. The runtime reserves an address range for each block, and the driver makes that
// range ordinary memory of the process. Functions that stand for an ioctl return 0 or an errno.
#pragma once

#include <linux/kfd_ioctl.h>

#include <cstdint>

namespace virtual_gpu {

int AllocateMemory(kfd_ioctl_alloc_memory_of_gpu_args& args);
int FreeMemory(kfd_ioctl_free_memory_of_gpu_args& args);
int GetAvailableMemory(kfd_ioctl_get_available_memory_args& args);

// Pageable memory that the runtime has pinned has one address for the GPU and another for the CPU.
uint64_t CpuAddress(uint64_t gpu_address);
// Returns where the block that holds this address begins.
uint64_t BlockStart(uint64_t gpu_address);

// These two take the GPU's addresses.
void Copy(uint64_t to, uint64_t from, uint64_t bytes);
void Fill(uint64_t to, uint64_t bytes, const void* pattern, uint64_t pattern_bytes);

}  // namespace virtual_gpu
