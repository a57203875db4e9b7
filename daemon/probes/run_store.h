#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/sqlite.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// The results of diagnostics and benchmarks. They cannot be rebuilt, so they have a database of
// their own, which is opened on first use.
class RunStore {
 public:
  explicit RunStore(std::string path) : path_(std::move(path)) {}

  // Sets its id.
  Status Add(const std::string& stack, v1::Run& run);
  // Newest first, as many as fit in a reply. A run that used no generation has 0.
  StatusOr<std::vector<v1::Run>> Recent(const std::string& stack, bool diagnostics,
                                        std::optional<uint32_t> generation = std::nullopt);

 private:
  StatusOr<base::Sqlite*> Connection();

  const std::string path_;
  std::mutex mutex_;
  std::unique_ptr<base::Sqlite> sqlite_;
};

}  // namespace mlstack::probes
