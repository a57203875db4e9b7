// Reads the GPU topology that KFD, the compute part of the amdgpu driver, publishes in sysfs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace mlstack {

// A GPU, or one partition of a GPU, in the topology of the ROCm kernel interface.
struct KfdNode {
  uint32_t number = 0;
  std::string pci;
  // Absent if the driver is too old to report the target.
  std::optional<std::string> gfx;
  std::optional<uint32_t> render_minor;
  std::optional<uint32_t> compute_units;
  std::optional<uint64_t> memory_bytes;
  // 0 on many consumer cards.
  uint64_t unique_id = 0;
  // The runtime skips a GPU whose render node is missing, as in a container, and numbers the rest.
  // Such a GPU has neither a hip_index nor a runtime_node.
  std::optional<uint32_t> hip_index;
  // The N of HSA_OVERRIDE_GFX_VERSION_N, which counts CPU nodes too.
  std::optional<uint32_t> runtime_node;
};

inline constexpr char kKfdNodesFolder[] = "sys/class/kfd/kfd/topology/nodes";

using ValueReader = std::function<std::optional<std::string>(const std::string& path)>;
// Returns the GPU nodes below `sysroot`, in the runtime's order.
std::vector<KfdNode> ReadKfdNodes(const std::string& sysroot, const ValueReader& read = ReadValue);

// The number on the line "`key` number".
std::optional<uint64_t> KfdProperty(string_view properties, string_view key);

// 90010 is gfx90a.
std::string GfxFromVersion(uint64_t version);
// gfx90a is "9.0.10". Absent if `gfx` is not the name of a target.
std::optional<std::string> OverrideValue(string_view gfx);

}  // namespace mlstack
