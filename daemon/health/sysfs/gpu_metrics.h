// Decodes amdgpu's binary `gpu_metrics` file, which has clocks, throttling and link counters that
// hwmon lacks.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/text.h"

namespace mlstack::health {

// Counts of the links to other GPUs. A disabled or unused link is neither up nor down.
struct XgmiLinks {
  uint32_t up = 0;
  uint32_t down = 0;
};

// A field is absent if this version of the table lacks it, or the chip leaves it unset.
struct GpuMetrics {
  // Such as "1.3".
  std::string version;
  bool known_version = false;

  // Whether the table reports what throttles the clocks now. If so, the next two fields say what.
  bool tells_limits = false;
  Strings heat_limits;
  bool power_limited = false;
  // Later tables count the time spent at each heat limit instead.
  std::map<std::string, uint64_t> heat_residency;

  std::optional<uint64_t> gfx_mhz;
  std::optional<uint64_t> memory_mhz;
  std::optional<uint64_t> link_width;
  // In 0.1 GT/s.
  std::optional<uint64_t> link_speed;
  std::optional<uint64_t> replays;
  std::optional<uint64_t> replay_rollovers;
  std::optional<uint64_t> recoveries;
  std::optional<uint64_t> naks_sent;
  std::optional<uint64_t> naks_received;
  std::optional<double> energy_j;
  std::optional<XgmiLinks> xgmi_links;
};

// RDNA3 and RDNA4 report this limit at any temperature.
inline constexpr char kHotspotLimit[] = "hotspot";

// Absent if the table is cut short or contradicts its header.
std::optional<GpuMetrics> ParseGpuMetrics(string_view bytes);

}  // namespace mlstack::health
