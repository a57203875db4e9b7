#include "daemon/base/config/health_config.h"

#include <absl/strings/str_replace.h>

#include "common/base/text.h"
#include "common/rocm/pci.h"
#include "daemon/base/config/check_ids.h"

namespace mlstack::base {
namespace {

struct HealthSetting {
  const char* key;
  uint32_t usual;
  uint32_t least;
  uint32_t most;
};

constexpr uint32_t kBillion = 1'000'000'000;
constexpr auto kHealthSettings = std::to_array<HealthSetting>({
    {"interval_s", 10, 1, 3600},
    {"read_timeout_ms", 1000, 100, 20'000},
    {"heat_margin_c", 5, 0, 100},
    {"assumed_critical_c", 105, 40, 200},
    {"correctable_per_hour", 100, 0, kBillion},
    {"retired_pages_warn", 64, 1, kBillion},
    // 0 means the driver's own threshold, which depends on the card.
    {"retired_pages_fail", 0, 0, kBillion},
    {"link_load_percent", 50, 0, 100},
    {"replays_per_minute", 8, 0, kBillion},
    {"aer_correctable_per_minute", 10, 0, kBillion},
    {"resets_per_hour", 3, 0, kBillion},
    {"brief_fault_minutes", 60, 0, 525'600},
    {"fault_hours", 24, 0, 8760},
    {"damage_days", 0, 0, 36'500},
    {"history_days", 30, 1, 366},
});

const google::protobuf::FieldDescriptor* FieldOf(const HealthSetting& setting) {
  return HealthConfig::descriptor()->FindFieldByName(setting.key);
}

}  // namespace

HealthConfig DefaultHealthConfig() {
  HealthConfig health;
  for (const HealthSetting& setting : kHealthSettings) {
    HealthConfig::GetReflection()->SetUInt32(&health, FieldOf(setting), setting.usual);
  }
  return health;
}

Status NormalizeHealthConfig(HealthConfig& health, const Origins& origins) {
  for (const HealthSetting& setting : kHealthSettings) {
    const uint32_t value = HealthConfig::GetReflection()->GetUInt32(health, FieldOf(setting));
    if (value >= setting.least && value <= setting.most) continue;
    return origins.Error(StrCat("health.", setting.key),
                         StrCat("must be from ", setting.least, " to ", setting.most),
                         StrCat("remove it to use the default, ", setting.usual));
  }
  for (std::string& gpu : *health.mutable_ignore_gpus()) {
    const auto address = ParsePciAddress(gpu);
    if (!address) {
      return origins.Error("health.ignore_gpus",
                           StrCat("holds \"", gpu, "\", which is not a PCI address"),
                           R"(write it like ["0000:03:00.0"], as `mlstack gpus` shows it)");
    }
    gpu = *address;
  }
  const Strings checks = ToStrings(check::kAll);
  for (std::string& id : *health.mutable_skip_checks()) {
    id = absl::StrReplaceAll(Folded(id), {{"-", "_"}});
    if (Contains(checks, id)) continue;
    return origins.Error("health.skip_checks", StrCat("holds \"", id, "\", which is not a check"),
                         SuggestOr(id, checks, StrCat("the checks are ", Commas(checks))));
  }
  return absl::OkStatus();
}

}  // namespace mlstack::base
