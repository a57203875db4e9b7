// Chooses where the HTML report goes, and writes it there.
#pragma once

#include <string>

#include "client/report/page.h"
#include "client/rpc/daemon.h"

namespace mlstack {

// Where a report goes.
class ReportFile {
 public:
  // Chooses `wanted`, else MLSTACK_BENCHMARK_REPORT_PATH, else the user's folder of reports. If
  // that is a folder, the file is named by the time. Makes the folder, and fails if it is not
  // writable. Without `force`, also fails if the file exists and is no report.
  static StatusOr<ReportFile> Choose(std::string wanted, bool force = false);

  // Returns the full path.
  StatusOr<std::string> Save(const std::string& html) const;

 private:
  std::string folder_;
  // Empty if the file is to be named by the time.
  std::string name_;
  bool force_ = false;
};

// Adds the stack's latest results to `data`, and gives the report's path.
StatusOr<std::string> SaveReport(Daemon& daemon, const std::string& stack, const ReportFile& file,
                                 ReportData& data);

}  // namespace mlstack
