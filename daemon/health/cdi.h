// Writes the Container Device Interface (CDI) spec, through which container runtimes such as Podman
// and Docker give AMD GPUs to containers.
#pragma once

#include <optional>
#include <string>

#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// Returns the spec for the GPUs that ROCm can reach, or nothing if there are none. `cards` maps a
// render minor to its DRM card number.
std::optional<std::string> CdiSpec(const Inventory& inventory,
                                   const std::map<uint32_t, uint32_t>& cards);

// Keeps the spec in a folder up to date with the hardware. Not thread-safe.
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
