// The faults that a test injects. They are lines of "name value" in /sys/module/virtual_gpu/faults,
// which each process reads once. A worker's sandbox passes no variable, but it does show /sys.
//
//   page_fault KERNEL    the kernel touches memory that is not mapped
//   illegal KERNEL       the kernel runs an illegal instruction
//   hang KERNEL          the kernel never ends
//   exit KERNEL          the process ends with status 0
//   idle KERNEL          the kernel writes nothing
//   unsynced KERNEL      the kernel's barriers do nothing
//   flip WHAT            one bit flips in a kernel's output, or in a "host" or a "peer" copy
//   free_mib N           only N MiB of the GPU's memory are free
//   copy_mb_s N          copies from the host run at N MB/s
//   stuck PATH           each kernel first reads this file
//   gpu N                only the Nth GPU of the topology, from 0, has these faults
//   after N              a kernel's fault begins after N launches that are sound
#pragma once

#include <optional>
#include <string>

#include "tests/virtual_gpu/topology.h"

namespace virtual_gpu {

// Returns the fault's value, if this GPU has the fault.
std::optional<std::string> FaultValue(const Gpu& gpu, const std::string& fault);

// Counts one launch or copy, and says whether the fault strikes it.
bool Strikes(const Gpu& gpu, const std::string& fault, const std::string& what);

// Flips a bit of the first 4 KiB of a buffer.
void FlipBit(void* buffer);

}  // namespace virtual_gpu
