#pragma once

#include <string>

#include "client/report/page.h"
#include "client/rpc/daemon.h"

namespace mlstack {

// Where a report goes.
class ReportFile {
 public:
  // `wanted`, else MLSTACK_BENCHMARK_REPORT_PATH, else the user's folder of reports. In a folder,
  // the file is named by the time. It makes the folder, and fails if that cannot be written to,
  // or, without `force`, if the file is there and is no report.
  static StatusOr<ReportFile> Choose(std::string wanted, bool force = false);

  // Gives the full path.
  StatusOr<std::string> Save(const std::string& html) const;

 private:
  std::string folder_;
  // Empty for a name of its own.
  std::string name_;
  bool force_ = false;
};

// Adds the stack's latest results to `data`, and gives the report's path.
StatusOr<std::string> SaveReport(Daemon& daemon, const std::string& stack, const ReportFile& file,
                                 ReportData& data);

}  // namespace mlstack
