#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "daemon/base/sqlite.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::store {

// Ends the action of a job that only planned.
inline constexpr char kDryRunSuffix[] = " --dry-run";

// The daemon's state: an index of the generations with their latest checks, the jobs, and which
// components have been seen to work on this machine's GPUs.
class Database {
 public:
  // Brings an older schema up to date, and refuses a newer one untouched. A damaged file is moved
  // aside, and an empty one made. One that can be neither read nor replaced counts as empty.
  static StatusOr<std::unique_ptr<Database>> Open(const std::string& path);

  // Where that one went, or "".
  const std::string& kept_aside() const { return kept_aside_; }

  Status PutGeneration(const v1::Generation& generation);
  Status DeleteGeneration(const std::string& stack, uint32_t id);
  StatusOr<std::optional<v1::Generation>> GetGeneration(const std::string& stack, uint32_t id);
  StatusOr<std::vector<std::pair<std::string, uint32_t>>> GenerationKeys();

  Status PutJob(const v1::JobSummary& job, string_view error);
  StatusOr<int64_t> LastJobId();
  // Oldest first, without dry runs.
  StatusOr<std::vector<v1::JobSummary>> RecentJobs(const std::string& stack, int count);
  // The same with dry runs, and of every stack if `stack` is empty.
  StatusOr<std::vector<v1::JobSummary>> AllJobs(const std::string& stack, int count);
  // With its error, and nothing else of its result.
  StatusOr<v1::JobResult> GetJob(uint64_t id);
  // Marks the jobs that the last daemon never finished.
  Status InterruptJobs();

  // Whether each component's last telling check on this machine passed.
  Status SetPassed(const std::string& component, bool passed);
  StatusOr<std::map<std::string, bool>> Passed();

  // What the last scan of each component found.
  Status PutUpdates(const v1::Updates& updates);
  StatusOr<std::vector<v1::UpdateItem>> KnownUpdates();

 private:
  v1::JobSummary JobIn(const base::Sqlite::Row& row);
  explicit Database(std::unique_ptr<base::Sqlite> sqlite) : sqlite_(std::move(sqlite)) {}

  std::unique_ptr<base::Sqlite> sqlite_;
  std::string kept_aside_;
  std::mutex put_job_mutex_;
  // Readers take this one while they hold the connection.
  std::mutex unsaved_mutex_;
  // Jobs, with their errors, that a full disk kept out. The next PutJob tries them again.
  std::map<uint64_t, std::pair<v1::JobSummary, std::string>> unsaved_;
};

}  // namespace mlstack::store
