// Finds the uv that resolves packages, and the package index that this machine is set to use.
#pragma once

#include <mutex>
#include <optional>

#include "daemon/base/config/config.h"
#include "daemon/catalog/catalog.h"
#include "daemon/jobs/job.h"

namespace mlstack::change {

class Uv {
 public:
  Uv(const Config& config, jobs::Workers& workers) : config_(config), workers_(workers) {}

  // Returns the path of the configured uv, else of the system's, else of the catalog's version,
  // which it installs.
  StatusOr<std::string> Locate(const Catalog& catalog, jobs::Job& job);
  // Returns the paths of the uvs that are there already, in the same order.
  Strings Installed() const;
  // Returns the index for names that no channel owns: the configured one, else the one that this
  // machine's pip or uv would use.
  StatusOr<std::string> FindPypiIndex(const std::string& uv, const v1::Python& python,
                                      jobs::Job& job);
  // Like FindPypiIndex, but does not run uv. Returns nothing if only uv could tell.
  std::optional<std::string> ConfiguredIndex() const;

 private:
  Status InstallUv(const Catalog& catalog, const std::string& folder, jobs::Job& job);
  StatusOr<std::string> DefaultIndexOfUv(const std::string& uv, const v1::Python& python,
                                         jobs::Job& job);

  const Config& config_;
  jobs::Workers& workers_;
  std::mutex install_mutex_;
};

}  // namespace mlstack::change
