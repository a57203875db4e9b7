// The database runs.db, which holds the results of diagnostics and benchmarks. Results cannot be
// rebuilt, so they have a database of their own.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/sqlite.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Opens the database on first use.
class RunStore {
 public:
  explicit RunStore(std::string path) : path_(std::move(path)) {}

  // Stores the run and sets its id.
  Status Add(const std::string& stack, v1::Run& run);
  // Returns as many runs as fit in a reply, newest first. Generation 0 selects the runs that used
  // no generation.
  StatusOr<std::vector<v1::Run>> Recent(const std::string& stack, bool diagnostics,
                                        std::optional<uint32_t> generation = std::nullopt);

 private:
  StatusOr<base::Sqlite*> Connection();

  const std::string path_;
  std::mutex mutex_;
  std::unique_ptr<base::Sqlite> sqlite_;
};

}  // namespace mlstack::probes
