#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/base/shared_work.h"
#include "daemon/health/sysfs/wsl.h"

namespace mlstack::health {

// Probes the machine so that no caller hangs with sysfs. A device on which a read hangs is
// described without its files, with `hung_on` set, until that read returns.
class Scanner {
 public:
  Scanner(std::string sysroot, catalog::CatalogSource& catalog, std::chrono::milliseconds patience,
          std::vector<Adapter> adapters = {})
      : sysroot_(std::move(sysroot)),
        catalog_(catalog),
        patience_(patience),
        adapters_(std::move(adapters)) {}

  std::shared_ptr<const Inventory> Scan();

 private:
  std::shared_ptr<const Inventory> ScanNow();
  // The folder to keep out of, after a read of `path` has hung.
  std::string FolderOf(const std::string& path) const;

  const std::string sysroot_;
  catalog::CatalogSource& catalog_;
  const std::chrono::milliseconds patience_;
  const std::vector<Adapter> adapters_;
  base::SharedWork<Inventory> scans_;
  std::shared_ptr<const Inventory> last_;
  // By that folder.
  std::map<std::string, std::shared_ptr<base::TimedReader>> hung_;
};

}  // namespace mlstack::health
