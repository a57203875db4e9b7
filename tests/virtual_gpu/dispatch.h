#pragma once

#include <hsa/hsa.h>

#include "tests/virtual_gpu/queue.h"

namespace virtual_gpu {

// Does the work of the packet's kernel on the CPU. The kernel is known by its name: its GPU
// instructions are never run. After an injected hang or fault, it returns when the queue is gone.
void Dispatch(const Queue& queue, const hsa_kernel_dispatch_packet_t& packet);

}  // namespace virtual_gpu
