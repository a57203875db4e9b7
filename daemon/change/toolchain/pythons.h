// Finds the Python interpreters that a stack could be built on, and has uv install missing ones.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"
#include "daemon/jobs/job.h"

namespace mlstack::change {

// Returns a Python with this machine's architecture and glibc, and no path.
v1::Python ForThisMachine(const std::string& version, const std::string& abi);

// Only jobs may call Candidates and Install.
class Pythons {
 public:
  Pythons(const Config& config, jobs::Workers& workers) : config_(config), workers_(workers) {}

  // Returns the best first: the Python in use, the configured one or the system's, those that uv
  // has installed, without a path those that uv could install, and last any outdated system Python.
  StatusOr<std::vector<v1::Python>> Candidates(const Catalog& catalog, const v1::Python& in_use,
                                               jobs::Job& job);
  // Returns the paths of the configured Python or the system's, and of those that uv has installed.
  Strings Installed(const Catalog& catalog) const;
  // Has uv install the newest Python of a series such as "3.12".
  StatusOr<v1::Python> Install(const std::string& series, const std::string& uv, jobs::Job& job);

 private:
  StatusOr<v1::Python> Describe(const std::string& path, jobs::Job& job);
  std::string ManagedFolder(const std::string& series) const;
  std::string ManagedPath(const std::string& series) const;

  const Config& config_;
  jobs::Workers& workers_;
  // Dry runs use this class while other jobs do.
  std::mutex described_mutex_;
  std::mutex install_mutex_;
  // A cache, keyed by the interpreter's path, ctime and inode.
  std::map<std::string, v1::Python> described_;
};

}  // namespace mlstack::change
