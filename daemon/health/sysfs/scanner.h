// Scans the machine on a separate thread, so that a sysfs read that hangs cannot hang the caller.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/base/shared_work.h"
#include "daemon/health/sysfs/wsl.h"

namespace mlstack::health {

// While a read of a device hangs, the device is listed with `hung_on` set, and its files are
// skipped.
class Scanner {
 public:
  Scanner(std::string sysroot, catalog::CatalogSource& catalog, std::chrono::milliseconds patience)
      : sysroot_(std::move(sysroot)), catalog_(catalog), patience_(patience) {}

  // Adds the GPUs that Windows lends to WSL2. Call it before the first scan.
  void SetAdapters(std::vector<Adapter> adapters) { adapters_ = std::move(adapters); }

  std::shared_ptr<const Inventory> Scan();

 private:
  std::shared_ptr<const Inventory> ScanNow();
  // Returns the folder to skip after a read of `path` has hung.
  std::string FolderOf(const std::string& path) const;

  const std::string sysroot_;
  catalog::CatalogSource& catalog_;
  const std::chrono::milliseconds patience_;
  std::vector<Adapter> adapters_;
  base::SharedWork<Inventory> scans_;
  std::shared_ptr<const Inventory> last_;
  // The readers that are stuck, by the folder to skip.
  std::map<std::string, std::shared_ptr<base::TimedReader>> hung_;
};

}  // namespace mlstack::health
