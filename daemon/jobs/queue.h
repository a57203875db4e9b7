// Queues the daemon's jobs, and decides which may run at the same time.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/jobs/job.h"
#include "daemon/store/database.h"

namespace mlstack::jobs {

// Decides what a job has to wait for.
enum class Lane : uint8_t {
  // Changes run one at a time, in the order of arrival.
  kChange,
  // A change that deletes files that plans read, and so also waits for running plans.
  kAlone,
  // A dry run or a scan. While a change runs, a few of these run beside it.
  kPlan,
  // A rollback waits only for another rollback.
  kRollback,
  // Any user may start a lookup in an index, so lookups wait only for each other and delay no other
  // job.
  kLookup,
};

// Runs jobs, each as soon as its lane allows.
class JobQueue {
 public:
  using Work = std::function<Status(Job&)>;
  // The limit for each lane.
  static constexpr size_t kMostWaiting = 32;
  static constexpr size_t kMostBeside = 3;

  // `on_state` is called whenever a job changes state, and must not call the queue.
  JobQueue(store::Database& database, std::string log_folder,
           std::function<void(const v1::JobSummary&)> on_state);
  ~JobQueue() { Stop(); }
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;

  // `summary` gives the stack, the action and the uid.
  StatusOr<std::shared_ptr<Job>> Submit(v1::JobSummary summary, Lane lane, Work work);
  // Only root may cancel another user's job.
  Status Cancel(uint64_t id, uid_t caller);
  // The running and the waiting jobs, oldest first.
  std::vector<v1::JobSummary> Unfinished() const;
  // Returns null if the job has ended.
  std::shared_ptr<Job> Find(uint64_t id) const;
  std::string LogPath(uint64_t id) const { return StrCat(log_folder_, "/", id, ".log"); }
  // Cancels everything, and waits for the running jobs to clean up.
  void Stop();

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    Lane lane = Lane::kChange;
    Work work;
    bool running = false;
  };

  // Starts each job that may run now. The caller holds the mutex.
  void Schedule();
  void Serve();
  Status Run(const Entry& entry);
  void Record(Job& job, v1::JobState state, string_view error = "");
  UniqueFd OpenLog(uint64_t id) const;

  store::Database& database_;
  const std::string log_folder_;
  const std::function<void(const v1::JobSummary&)> on_state_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;
  // The entries that may run, and that no thread has taken yet.
  std::list<const Entry*> ready_;
  uint64_t last_id_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace mlstack::jobs
