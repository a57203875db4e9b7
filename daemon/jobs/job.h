// A job is a request that takes time, such as an install or a GPU test. It runs in the daemon, and
// goes on if its client leaves.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/unique_fd.h"
#include "daemon/jobs/workers.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::jobs {

// A job's state, events and result. The job's work writes them, and any number of clients may
// follow at their own pace: a slow client never holds the work up.
class Job {
 public:
  // `log` may be an invalid descriptor, and then no log is written.
  Job(v1::JobSummary summary, UniqueFd log);

  v1::JobSummary Summary() const;
  void SetState(v1::JobState state);
  void Cancel() { cancelled_ = true; }
  // Fails once the job should stop.
  Status CheckCancelled() const;
  Observer Watch();

  // A dry run that runs beside another job must leave that job's partial downloads alone.
  void RunBeside() { beside_ = true; }
  bool beside() const { return beside_; }
  // Where this job's partial downloads go. It is set before the work begins.
  const std::string& downloads() const { return downloads_; }
  void SetDownloads(std::string folder) { downloads_ = std::move(folder); }

  // Starts the named phase, whose time the result reports, and tells the user `step` if given.
  void Phase(const std::string& name, const std::string& step = "");
  void Step(const std::string& text);
  void Notice(const std::string& text);
  void Log(const std::string& line);
  void Publish(const v1::JobEvent& event);

  // Only the thread that does the work may use this.
  v1::JobResult& result() { return result_; }
  // Publishes the result, which ends the stream.
  void Finish(const Status& status);

  struct Cursor {
    size_t events = 0;
    uint64_t progress = 0;
  };
  // Returns the events past `cursor`, waiting up to `patience` for one. Progress reports other than
  // the latest are skipped.
  std::vector<v1::JobEvent> Next(Cursor& cursor, std::chrono::milliseconds patience);

 private:
  void Write(string_view line);

  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> beside_ = false;
  std::string downloads_;
  v1::JobResult result_;
  std::string phase_;
  std::chrono::steady_clock::time_point phase_start_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  v1::JobSummary summary_;
  std::vector<v1::JobEvent> events_;
  v1::JobEvent progress_;
  uint64_t progress_count_ = 0;
  // How many events came before the latest progress.
  size_t progress_place_ = 0;
  size_t log_lines_ = 0;
  UniqueFd log_;
  size_t log_bytes_ = 0;
};

// Returns the state in which a job with this outcome ends.
v1::JobState FinalState(const Status& status);

}  // namespace mlstack::jobs
