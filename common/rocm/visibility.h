// Models which GPUs a ROCm program sees. A mask, such as HIP_VISIBLE_DEVICES, hides GPUs, and an
// override makes a GPU pose as another target. ROCr and HIP parse their masks by different rules.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/base/process.h"
#include "common/rocm/kfd.h"
#include "mlstack/v1/machine.pb.h"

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

// Returns the GPUs that the runtime lists when no variable is set.
RuntimeGpus ListRuntimeGpus(const v1::Machine& machine, const std::vector<KfdNode>& nodes);

inline constexpr char kOverride[] = "HSA_OVERRIDE_GFX_VERSION";
inline constexpr char kRocrMask[] = "ROCR_VISIBLE_DEVICES";
inline constexpr char kHipMask[] = "HIP_VISIBLE_DEVICES";
inline constexpr char kCudaMask[] = "CUDA_VISIBLE_DEVICES";
inline constexpr std::array kMasks = {kRocrMask, kHipMask, kCudaMask};

bool IsMask(string_view variable);
// Whether the variable is the override for all GPUs or for one node.
bool IsOverride(string_view variable);
// Returns the name of the override that applies to this node alone.
std::string NodeOverride(uint32_t node);

// Returns the GPUs that the variable `mask` leaves. A mask ends at its first entry that names no
// GPU.
RuntimeGpus Masked(const RuntimeGpus& gpus, const Variables& variables, const std::string& mask);
// Rewrites a mask's numbers as both parsers accept them: "0, 01" becomes "0,1".
std::string PlainMask(const std::string& value);
// Returns the name of the mask that HIP applies: its own if that is set, and otherwise CUDA's.
std::string SecondMask(const Variables& variables);
RuntimeGpus Visible(const RuntimeGpus& gpus, const Variables& variables);
// Returns the discrete GPUs, or the integrated ones if there is no discrete GPU.
RuntimeGpus Preferred(RuntimeGpus gpus);

// Returns the name of the override that applies to the GPU, or "".
std::string OverrideFor(const RuntimeGpu& gpu, const Variables& variables);
// "10.3.0" is gfx1030.
std::optional<std::string> TargetOfOverride(const std::string& value);
// Returns the target whose code the GPU runs, after any override.
std::string PosesAs(const RuntimeGpu& gpu, const Variables& variables);

// The devices that HIP lists, given both masks and the overrides. One malformed override leaves
// none. A GPU that poses as none of `known_targets` is left out after ROCr's mask and before HIP's.
RuntimeGpus HipDevices(const RuntimeGpus& gpus, const Variables& variables,
                       const Strings& known_targets);

}  // namespace mlstack
