#pragma once

#include <optional>
#include <string>

#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// A Container Device Interface spec for the GPUs that ROCm can reach, or nothing if there is none.
// `cards` gives the DRM card number of a render minor.
std::optional<std::string> CdiSpec(const Inventory& inventory,
                                   const std::map<uint32_t, uint32_t>& cards);

// Keeps the spec in a folder true to the hardware. One thread at a time may use it.
class CdiWriter {
 public:
  // With an empty `folder` it does nothing.
  CdiWriter(std::string sysroot, std::string folder)
      : sysroot_(std::move(sysroot)), folder_(std::move(folder)) {}

  void Update(const Inventory& inventory);

 private:
  Status Write(const Inventory& inventory) const;

  const std::string sysroot_;
  const std::string folder_;
  std::string devices_;
  std::chrono::steady_clock::time_point next_review_;
  Status last_;
};

}  // namespace mlstack::health
