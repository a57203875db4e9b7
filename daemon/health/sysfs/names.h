// Finds a GPU's marketing name from its PCI ids.
#pragma once

#include <optional>
#include <string>

#include "daemon/catalog/catalog.h"

namespace mlstack::health {

struct GpuIdentity {
  // In lower-case hex, four digits and two.
  std::string device_id;
  std::optional<std::string> revision;
  std::optional<uint32_t> compute_units;
  // From the board's own EEPROM, which only some server cards have.
  std::optional<std::string> product_name;
};

// Returns the name that the card was sold under, or all of them if the ids fit several products.
// `libdrm_ids` returns the text of amdgpu.ids, and is called only if the catalog does not settle
// the name.
std::string MarketingName(const GpuIdentity& gpu, const Catalog& catalog,
                          const std::function<std::string()>& libdrm_ids);

}  // namespace mlstack::health
