#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/base/shared_work.h"
#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// One open amdgpu descriptor, from /proc/PID/fdinfo.
struct DrmClient {
  std::string pci;
  // Descriptors that share one repeat each other's figures.
  std::string id;
  std::optional<uint64_t> vram_bytes;
  std::optional<uint64_t> gtt_bytes;
  std::optional<uint64_t> engine_ns;
};
// Old kernels give none of the fields.
DrmClient ParseFdinfo(string_view text);

// By the GPU's PCI address.
using GpuUse = std::map<std::string, std::vector<v1::GpuProcess>>;

// What `viewer` may know of `processes`. Without a viewer, everything.
v1::GpuProcesses ProcessesFor(std::optional<uid_t> viewer,
                              const std::vector<v1::GpuProcess>& processes);

// Finds who has each GPU open. No card wakes.
class ProcessFinder {
 public:
  ProcessFinder(std::string sysroot, std::chrono::milliseconds patience)
      : sysroot_(std::move(sysroot)), patience_(patience) {}

  std::shared_ptr<const GpuUse> Find(const Inventory& inventory);

 private:
  const std::string sysroot_;
  const std::chrono::milliseconds patience_;
  base::SharedWork<GpuUse> searches_;
  // By the file that does not answer.
  std::map<std::string, std::shared_ptr<base::TimedReader>> hung_;
};

}  // namespace mlstack::health
