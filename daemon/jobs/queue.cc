#include "daemon/jobs/queue.h"

#include <fcntl.h>
#include <malloc.h>
#include <systemd/sd-daemon.h>

#include "common/files.h"
#include "common/json.h"
#include "daemon/bus/logind.h"
#include "daemon/util/log.h"

namespace mlstack {
namespace {

constexpr uint64_t kLogsKept = 200;

// The logs outlast a database that was rebuilt.
uint64_t LastLogged(const std::string& folder) {
  uint64_t last = 0;
  for (const std::string& name : ListDir(folder)) {
    last = std::max(last, ParseUnsigned(name.substr(0, name.find('.'))).value_or(0));
  }
  return last;
}

Status RunGuarded(const JobQueue::Work& work, Job& job) {
  RETURN_IF_ERROR(job.CheckCancelled());
  try {
    return work(job);
  } catch (const std::exception& error) {
    // Such as no memory, or no thread to be had. The daemon is of more use alive.
    return Failure(Reason::kInternal, StrCat("the job stopped unexpectedly: ", error.what()));
  }
}

}  // namespace

JobQueue::JobQueue(Database& database, std::string log_folder,
                   std::function<void(const v1::JobSummary&)> on_state)
    : database_(database),
      log_folder_(std::move(log_folder)),
      on_state_(std::move(on_state)),
      last_id_(std::max<uint64_t>(database.LastJobId().value_or(0), LastLogged(log_folder_))),
      thread_([this] { Serve(); }) {}

UniqueFd JobQueue::OpenLog(uint64_t id) const {
  if (id > kLogsKept) ::unlink(LogPath(id - kLogsKept).c_str());
  return Open(LogPath(id), O_WRONLY | O_CREAT | O_TRUNC, 0640).value_or(UniqueFd());
}

// A failure to record does not stop the job: a rollback must work on a full disk.
void JobQueue::Record(Job& job, v1::JobState state, string_view error) {
  job.SetState(state);
  LogIfFailed(database_.PutJob(job.Summary(), error));
  on_state_(job.Summary());
}

StatusOr<std::shared_ptr<Job>> JobQueue::Submit(v1::JobSummary summary, Work work) {
  const std::lock_guard lock(mutex_);
  if (stopping_) return Failure(Reason::kUnavailable, "the daemon is stopping", "try again");
  if (entries_.size() > kMostWaiting) {
    return Failure(Reason::kUnavailable, StrCat(kMostWaiting, " jobs are waiting already"),
                   "try again when `mlstack status` shows fewer");
  }
  summary.set_id(++last_id_);
  summary.set_created(Timestamp());
  summary.set_state(v1::JOB_STATE_QUEUED);
  auto job = std::make_shared<Job>(std::move(summary), OpenLog(last_id_));
  if (!entries_.empty()) {
    Record(*job, v1::JOB_STATE_QUEUED);
    job->Step(StrCat("Waiting for ", Counted(entries_.size(), "earlier job"),
                     ", now: ", entries_.front().job->Summary().action()));
  }
  entries_.push_back({.job = job, .work = std::move(work)});
  changed_.notify_all();
  return job;
}

Status JobQueue::Cancel(uint64_t id, uid_t caller) {
  const std::lock_guard lock(mutex_);
  const auto entry =
      std::ranges::find(entries_, id, [](const Entry& e) { return e.job->Summary().id(); });
  if (entry == entries_.end())
    return Failure(Reason::kNotFound, StrCat("job ", id, " is not running"), "see `mlstack jobs`");
  if (caller != 0 && caller != entry->job->Summary().uid()) {
    return Failure(Reason::kDenied, StrCat("job ", id, " is another user's"),
                   "cancel it as that user, or as root");
  }
  entry->job->Cancel();
  if (entry != entries_.begin()) {
    Record(*entry->job, v1::JOB_STATE_CANCELLED);
    entry->job->Finish(entry->job->CheckCancelled());
    entries_.erase(entry);
  }
  return absl::OkStatus();
}

std::vector<v1::JobSummary> JobQueue::Unfinished() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::JobSummary> jobs;
  jobs.reserve(entries_.size());
  for (const Entry& entry : entries_) jobs.push_back(entry.job->Summary());
  return jobs;
}

std::shared_ptr<Job> JobQueue::Find(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.job->Summary().id() == id) return entry.job;
  }
  return nullptr;
}

void JobQueue::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (const Entry& entry : entries_) {
      entry.job->Notice("the daemon is stopping");
      entry.job->Cancel();
    }
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

void JobQueue::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !entries_.empty(); });
    if (entries_.empty()) return;
    Entry entry = entries_.front();
    lock.unlock();

    const v1::JobSummary summary = entry.job->Summary();
    const std::string name = StrCat("job ", summary.id(), " (", summary.action(),
                                    summary.stack().empty() ? "" : ", stack ", summary.stack(),
                                    ", uid ", summary.uid(), ")");
    Log(Level::kInfo, StrCat(name, " started"));
    sd_notify(0, StrCat("STATUS=Running ", name).c_str());
    Record(*entry.job, v1::JOB_STATE_RUNNING);
    auto inhibitor = InhibitShutdown(name);
    const Status status = RunGuarded(entry.work, *entry.job);
    inhibitor.reset();
    Record(*entry.job, FinalState(status), Printable(status.message()));
    Log(status.ok() ? Level::kInfo : Level::kWarning,
        StrCat(name, " ", Word(FinalState(status)), status.ok() ? "" : ": ", status.message()));
    sd_notify(0, "STATUS=Idle");

    // It leaves the queue first, so that a client that has the result never sees it as running.
    lock.lock();
    entries_.pop_front();
    lock.unlock();
    entry.job->Finish(status);
    entry = {};
    (void)::malloc_trim(0);
    lock.lock();
  }
}

}  // namespace mlstack
