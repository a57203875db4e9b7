// The GPUs of the machine, which the driver reads from the same KFD topology as the runtime does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace virtual_gpu {

// A GPU, or one partition of a GPU.
struct Gpu {
  // Its place among the topology's GPUs, from 0.
  int number = 0;
  // What the runtime calls it in an ioctl.
  uint32_t id = 0;
  uint32_t render_minor = 0;
  // 110000 is gfx1100.
  uint32_t target_version = 0;
};

// The CPU does all the work, and the probe sizes its tests by the GPU. So the runtime is told that
// every GPU has this much memory and one processor, whatever card the topology describes.
inline constexpr uint64_t kMemoryBytes = uint64_t{64} << 20U;

const std::vector<Gpu>& Gpus();
const Gpu& GpuWithId(uint32_t id);

// Returns the text that the runtime gets in place of a file that states a GPU's size, and nothing
// for any other file.
std::optional<std::string> ShrunkProperties(const char* path);

}  // namespace virtual_gpu
