#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/process.h"

// What the runtime makes of the variables that choose and disguise GPUs. ROCr and HIP each parse
// their own mask, by different rules.

namespace mlstack {

// A GPU or a partition, as the runtime lists it.
struct RuntimeGpu {
  std::string name;
  std::string gfx;
  bool integrated = false;
  uint32_t index = 0;
  uint32_t node = 0;
  // "GPU-" and 16 hex digits, or empty.
  std::string uuid;
  // The card's PCI address, and the partition if it is not the first.
  std::string place;
};
using RuntimeGpus = std::vector<RuntimeGpu>;

inline constexpr char kOverride[] = "HSA_OVERRIDE_GFX_VERSION";
inline constexpr char kRocrMask[] = "ROCR_VISIBLE_DEVICES";
inline constexpr char kHipMask[] = "HIP_VISIBLE_DEVICES";
inline constexpr char kCudaMask[] = "CUDA_VISIBLE_DEVICES";

// What one mask leaves. Its list ends at the first entry that names no GPU.
RuntimeGpus Masked(const RuntimeGpus& gpus, const Variables& variables, const std::string& mask);
// The mask's value with its numbers written as both parsers accept them: "0, 01" becomes "0,1".
std::string PlainMask(const std::string& value);
// HIP reads CUDA's mask only if its own is unset.
std::string SecondMask(const Variables& variables);
RuntimeGpus Visible(const RuntimeGpus& gpus, const Variables& variables);
// The cards, or if there is none the integrated GPUs.
RuntimeGpus Preferred(RuntimeGpus gpus);

// The override that applies to it, or "".
std::string OverrideFor(const RuntimeGpu& gpu, const Variables& variables);
// "10.3.0" is gfx1030.
std::optional<std::string> TargetOfOverride(const std::string& value);
// The target whose code it is given.
std::string PosesAs(const RuntimeGpu& gpu, const Variables& variables);

// The devices that HIP lists, given both masks and the overrides. One malformed override leaves
// none. A GPU that poses as none of `known_targets` is left out after ROCr's mask and before HIP's.
RuntimeGpus HipDevices(const RuntimeGpus& gpus, const Variables& variables,
                       const Strings& known_targets);

}  // namespace mlstack
