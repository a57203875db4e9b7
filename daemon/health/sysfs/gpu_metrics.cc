#include "daemon/health/sysfs/gpu_metrics.h"

#include <array>
#include <span>

#include "daemon/health/sysfs/metrics_attributes.h"

namespace mlstack::health {
namespace {

// The layouts are those of kgd_pp_interface.h in Linux, and the bits those of amdgpu_smu.h and of
// each chip's firmware interface. An APU also reports the heat limits of its CPU cores. They do not
// slow the GPU, so every list here leaves them out.

// `place` is a bit of a status word, or a counter's offset from the first counter.
struct HeatLimit {
  uint8_t place;
  const char* name;
};

constexpr auto kEveryChip = std::to_array<HeatLimit>({{32, "GPU"},
                                                      {34, "memory"},
                                                      {35, "edge"},
                                                      {36, kHotspotLimit},
                                                      {37, "SoC"},
                                                      {38, "regulator"},
                                                      {39, "regulator"},
                                                      {40, "regulator"},
                                                      {41, "regulator"},
                                                      {42, "coolant"},
                                                      {43, "coolant"},
                                                      {44, "regulator"},
                                                      {45, "regulator"},
                                                      {47, "PROCHOT"}});
constexpr auto kMi300 =
    std::to_array<HeatLimit>({{0, "PROCHOT"}, {2, "socket"}, {3, "regulator"}, {4, "memory"}});
constexpr auto kApu = std::to_array<HeatLimit>({{5, "GPU"}, {6, "SoC"}, {10, "PROCHOT"}});
constexpr auto kMi300Counters =
    std::to_array<HeatLimit>({{0, "PROCHOT"}, {8, "socket"}, {12, "regulator"}, {16, "memory"}});
constexpr auto kApuCounters = std::to_array<HeatLimit>({{0, "PROCHOT"}, {20, "GPU"}, {24, "SoC"}});

// The throttle status. The chip-independent word has 8 bytes, and the chip-specific ones have 4.
struct StatusWord {
  uint16_t offset = 0;
  uint8_t bytes = 0;
  std::span<const HeatLimit> heat;
  uint64_t power_mask = 0;
};

constexpr StatusWord EveryChip(uint16_t offset) { return {offset, 8, kEveryChip, 0xffffffffU}; }
constexpr StatusWord Mi300(uint16_t offset) { return {offset, 4, kMi300, 0x2}; }

// Offsets in bytes. 0 means that the version has no such field.
struct MetricsLayout {
  uint8_t format;
  uint8_t first_content;
  uint8_t last_content;
  uint16_t least_size;
  StatusWord status{};
  uint16_t residency = 0;
  std::span<const HeatLimit> counters{};
  uint16_t gfx_clock = 0;
  uint16_t memory_clock = 0;
  // The link's width. Its speed is the next field.
  uint16_t link = 0;
  // Recoveries, replays and rollovers, of 8 bytes each.
  uint16_t link_errors = 0;
  // NAKs sent and received, of 4 bytes each.
  uint16_t naks = 0;
  // In 1/65,536 J.
  uint16_t energy = 0;
  uint16_t xgmi_status = 0;
};

// clang-format off
constexpr auto kLayouts = std::to_array<MetricsLayout>({
    {.format = 1, .first_content = 1, .last_content = 2, .least_size = 96,
     .gfx_clock = 54, .memory_clock = 58, .link = 74},
    {.format = 1, .first_content = 3, .last_content = 3, .least_size = 120, .status = EveryChip(112),
     .gfx_clock = 54, .memory_clock = 58, .link = 74},
    {.format = 1, .first_content = 4, .last_content = 4, .least_size = 288, .status = Mi300(40),
     .gfx_clock = 240, .memory_clock = 280, .link = 48, .link_errors = 80, .energy = 24},
    {.format = 1, .first_content = 5, .last_content = 5, .least_size = 360, .status = Mi300(104),
     .gfx_clock = 312, .memory_clock = 352, .link = 112, .link_errors = 144, .naks = 168,
     .energy = 88},
    {.format = 1, .first_content = 6, .last_content = 6, .least_size = 312,
     .residency = 36, .counters = kMi300Counters, .gfx_clock = 264, .memory_clock = 304,
     .link = 60, .link_errors = 96, .naks = 120, .energy = 16},
    {.format = 1, .first_content = 7, .last_content = 8, .least_size = 344,
     .residency = 44, .counters = kMi300Counters, .gfx_clock = 296, .memory_clock = 336,
     .link = 68, .link_errors = 104, .naks = 128, .energy = 24, .xgmi_status = 264},
    {.format = 2, .first_content = 1, .last_content = 1, .least_size = 120,
     .status = {108, 4, kApu, 0x198f}, .gfx_clock = 76, .memory_clock = 80},
    {.format = 2, .first_content = 2, .last_content = 4, .least_size = 128, .status = EveryChip(120),
     .gfx_clock = 76, .memory_clock = 80},
    {.format = 3, .first_content = 0, .last_content = 0, .least_size = 264,
     .residency = 228, .counters = kApuCounters, .gfx_clock = 174},
});
// clang-format on

std::optional<uint64_t> FieldAt(string_view table, size_t base, size_t bytes, size_t extra = 0) {
  return base == 0 ? std::nullopt : ParseMetricsField(table.substr(base + extra, bytes));
}

std::optional<double> Joules(const std::optional<uint64_t>& energy) {
  return energy ? std::optional(static_cast<double>(*energy) / 65536) : std::nullopt;
}

// A disabled link has no state, and a virtual function gives 2 for "not available".
std::optional<XgmiLinks> CountXgmiLinks(const MetricsValues& states) {
  const auto count = [&](uint64_t state) {
    return static_cast<uint32_t>(std::ranges::count(states, std::optional(state)));
  };
  const XgmiLinks links{.up = count(1), .down = count(0)};
  return links.up + links.down > 0 ? std::optional(links) : std::nullopt;
}

void DecodeLimits(string_view table, const MetricsLayout& layout, GpuMetrics& metrics) {
  if (const auto word = FieldAt(table, layout.status.offset, layout.status.bytes)) {
    metrics.tells_limits = true;
    metrics.power_limited = (*word & layout.status.power_mask) != 0;
    for (const auto& [bit, name] : layout.status.heat) {
      if (((*word >> bit) & 1U) != 0 && !Contains(metrics.heat_limits, name)) {
        metrics.heat_limits.emplace_back(name);
      }
    }
  }
  for (const auto& [offset, name] : layout.counters) {
    if (const auto count = FieldAt(table, layout.residency, 4, offset)) {
      metrics.heat_residency[name] = *count;
    }
  }
}

void DecodeFields(string_view table, const MetricsLayout& layout, GpuMetrics& metrics) {
  constexpr size_t kXgmiLinks = 8;
  metrics.gfx_mhz = FieldAt(table, layout.gfx_clock, 2);
  metrics.memory_mhz = FieldAt(table, layout.memory_clock, 2);
  metrics.link_width = FieldAt(table, layout.link, 2);
  metrics.link_speed = FieldAt(table, layout.link, 2, 2);
  metrics.recoveries = FieldAt(table, layout.link_errors, 8);
  metrics.replays = FieldAt(table, layout.link_errors, 8, 8);
  metrics.replay_rollovers = FieldAt(table, layout.link_errors, 8, 16);
  metrics.naks_sent = FieldAt(table, layout.naks, 4);
  metrics.naks_received = FieldAt(table, layout.naks, 4, 4);
  metrics.energy_j = Joules(FieldAt(table, layout.energy, 8));
  MetricsValues states;
  for (size_t link = 0; link < kXgmiLinks; ++link) {
    states.push_back(FieldAt(table, layout.xgmi_status, 2, 2 * link));
  }
  metrics.xgmi_links = CountXgmiLinks(states);
}

// The attributes of version 1.9 have the units of the fields of 1.8.
void DecodeAttributes(const MetricsAttributes& attributes, GpuMetrics& metrics) {
  using enum MetricsAttribute;
  const auto first = [&](MetricsAttribute id) {
    const MetricsValues* values = Find(attributes, id);
    return values != nullptr && !values->empty() ? values->front() : std::nullopt;
  };
  for (const auto& [id, name] : {std::pair{kProchotResidency, "PROCHOT"},
                                 {kSocketHeatResidency, "socket"},
                                 {kRegulatorHeatResidency, "regulator"},
                                 {kMemoryHeatResidency, "memory"}}) {
    if (const auto count = first(id)) metrics.heat_residency[name] = *count;
  }
  metrics.gfx_mhz = first(kGfxClock);
  metrics.memory_mhz = first(kMemoryClock);
  metrics.link_width = first(kLinkWidth);
  metrics.link_speed = first(kLinkSpeed);
  metrics.recoveries = first(kLinkRecoveries);
  metrics.replays = first(kReplays);
  metrics.replay_rollovers = first(kReplayRollovers);
  metrics.naks_sent = first(kNaksSent);
  metrics.naks_received = first(kNaksReceived);
  metrics.energy_j = Joules(first(kEnergy));
  if (const MetricsValues* states = Find(attributes, kXgmiLinkStatus)) {
    metrics.xgmi_links = CountXgmiLinks(*states);
  }
}

}  // namespace

std::optional<GpuMetrics> ParseGpuMetrics(string_view bytes) {
  if (bytes.size() < 4) return std::nullopt;
  const auto byte = [&](size_t at) -> unsigned { return static_cast<unsigned char>(bytes[at]); };
  const size_t size = byte(0) | (byte(1) << 8U);
  if (size < 4 || size > bytes.size()) return std::nullopt;
  GpuMetrics metrics{.version = StrCat(byte(2), ".", byte(3))};
  if (metrics.version == "1.9") {
    const auto attributes = ParseMetricsAttributes(bytes.substr(4, size - 4));
    if (!attributes) return std::nullopt;
    metrics.known_version = true;
    DecodeAttributes(*attributes, metrics);
    return metrics;
  }
  const auto* const layout = std::ranges::find_if(kLayouts, [&](const MetricsLayout& each) {
    return each.format == byte(2) && each.first_content <= byte(3) && byte(3) <= each.last_content;
  });
  if (layout == kLayouts.end()) return metrics;
  if (size < layout->least_size) return std::nullopt;
  metrics.known_version = true;
  DecodeLimits(bytes, *layout, metrics);
  DecodeFields(bytes, *layout, metrics);
  return metrics;
}

}  // namespace mlstack::health
