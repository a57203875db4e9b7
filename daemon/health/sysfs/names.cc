#include "daemon/health/sysfs/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace mlstack::health {
namespace {

std::string WithoutMaker(string_view name) {
  return Printable(absl::StripPrefix(absl::StripAsciiWhitespace(name), "AMD "));
}

std::optional<std::string> FromLibdrm(string_view ids, const std::string& device_id,
                                      const std::string& revision) {
  for (const string_view line : absl::StrSplit(ids, '\n')) {
    if (!absl::StartsWithIgnoreCase(line, device_id)) continue;
    const std::vector<string_view> cells = absl::StrSplit(line, absl::MaxSplits(',', 2));
    if (cells.size() == 3 && Folded(cells[1]) == revision) return WithoutMaker(cells[2]);
  }
  return std::nullopt;
}

}  // namespace

std::string MarketingName(const GpuIdentity& gpu, const Catalog& catalog,
                          const std::function<std::string()>& libdrm_ids) {
  const catalog::Device* device = Find(catalog.device(), gpu.device_id);
  if (device != nullptr) {
    if (const auto* name = Find(device->by_revision(), gpu.revision.value_or(""))) return *name;
    if (const auto* name =
            Find(device->by_compute_units(), StrCat(gpu.compute_units.value_or(0)))) {
      return *name;
    }
    if (!absl::StrContains(device->name(), '/') && device->by_revision().empty()) {
      return device->name();
    }
  }
  if (gpu.revision) {
    if (auto name = FromLibdrm(libdrm_ids(), gpu.device_id, *gpu.revision)) return *name;
  }
  if (device != nullptr) return device->name();
  return gpu.product_name ? WithoutMaker(*gpu.product_name) : StrCat("AMD GPU 0x", gpu.device_id);
}

}  // namespace mlstack::health
