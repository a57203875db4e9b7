// Parses version 1.9 of amdgpu's `gpu_metrics` file, which has no fixed layout. It is a list of
// attributes, each with its id, its type and the number of its values.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/base/text.h"

namespace mlstack::health {

// The ids are those of amdgpu_metrics_attr_id in Linux's kgd_pp_interface.h.
enum class MetricsAttribute : uint16_t {
  kEnergy = 7,
  kProchotResidency = 10,
  kSocketHeatResidency = 12,
  kRegulatorHeatResidency = 13,
  kMemoryHeatResidency = 14,
  kLinkWidth = 16,
  kLinkSpeed = 17,
  kLinkRecoveries = 24,
  kReplays = 25,
  kReplayRollovers = 26,
  kNaksSent = 27,
  kNaksReceived = 28,
  kXgmiLinkStatus = 31,
  kGfxClock = 33,
  kMemoryClock = 37,
};

// An attribute has a value for each instance, such as each link. One that is not set is absent.
using MetricsValues = std::vector<std::optional<uint64_t>>;
using MetricsAttributes = std::map<MetricsAttribute, MetricsValues>;

// Reads a little-endian field of any version of the table. The driver leaves a field all ones if
// the chip does not report it, and such a field is absent.
std::optional<uint64_t> ParseMetricsField(string_view field);

// `list` is the table after its four bytes of header. The result is absent if the list is cut short
// or has a type of unknown size. Signed attributes are left out: none of those above is signed.
std::optional<MetricsAttributes> ParseMetricsAttributes(string_view list);

}  // namespace mlstack::health
