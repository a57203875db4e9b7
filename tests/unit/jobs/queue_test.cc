#include "daemon/jobs/queue.h"

#include <future>

#include "common/base/files.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

using jobs::Lane;
constexpr uid_t kOwner = 1000;

class QueueFixture {
 protected:
  using JobPointer = std::shared_ptr<jobs::Job>;

  StatusOr<JobPointer> Submit(Lane lane, jobs::JobQueue::Work work) {
    v1::JobSummary summary;
    summary.set_uid(kOwner);
    return queue_.Submit(summary, lane, std::move(work));
  }

  JobPointer Quick(Lane lane) {
    return Submit(lane, [](jobs::Job&) { return absl::OkStatus(); }).value();
  }

  // The job runs until it is cancelled.
  JobPointer Endless(Lane lane) {
    std::promise<void> started;
    auto running = started.get_future();
    JobPointer job = Submit(lane, [promise = std::make_shared<std::promise<void>>(
                                       std::move(started))](jobs::Job& self) {
                       promise->set_value();
                       while (self.CheckCancelled().ok())
                         std::this_thread::sleep_for(std::chrono::milliseconds(1));
                       return self.CheckCancelled();
                     }).value();
    running.wait();
    return job;
  }

  static v1::JobResult ResultOf(const JobPointer& job) {
    for (jobs::Job::Cursor cursor;;) {
      for (const v1::JobEvent& event : job->Next(cursor, std::chrono::seconds(1))) {
        if (event.has_result()) return event.result();
      }
    }
  }

  static v1::JobState EndOf(const JobPointer& job) { return ResultOf(job).job().state(); }
  static bool IsWaiting(const JobPointer& job) {
    return job->Summary().state() == v1::JOB_STATE_QUEUED;
  }
  void Cancel(const JobPointer& job) { REQUIRE(queue_.Cancel(job->Summary().id(), kOwner).ok()); }

  const TempDir folder_;
  const std::unique_ptr<store::Database> database_ =
      store::Database::Open(JoinPath(folder_.path(), "state.db")).value();
  jobs::JobQueue queue_{*database_, folder_.path(), [](const v1::JobSummary&) {}};
};

TEST_CASE_METHOD(QueueFixture, "a change waits for another, but a rollback and a dry run do not") {
  const JobPointer first = Endless(Lane::kChange);
  const JobPointer second = Quick(Lane::kChange);
  CHECK(EndOf(Quick(Lane::kRollback)) == v1::JOB_STATE_SUCCEEDED);
  CHECK(EndOf(Quick(Lane::kPlan)) == v1::JOB_STATE_SUCCEEDED);
  CHECK(IsWaiting(second));
  Cancel(first);
  CHECK(EndOf(first) == v1::JOB_STATE_CANCELLED);
  CHECK(EndOf(second) == v1::JOB_STATE_SUCCEEDED);
}

TEST_CASE_METHOD(QueueFixture, "gc waits for a dry run that began beside an earlier change") {
  const JobPointer change = Endless(Lane::kChange);
  const JobPointer dry_run = Endless(Lane::kPlan);
  const JobPointer collect = Quick(Lane::kAlone);
  Cancel(change);
  REQUIRE(EndOf(change) == v1::JOB_STATE_CANCELLED);
  CHECK(IsWaiting(collect));
  Cancel(dry_run);
  CHECK(EndOf(collect) == v1::JOB_STATE_SUCCEEDED);
}

TEST_CASE_METHOD(QueueFixture, "a full lane refuses further jobs, and leaves room for a rollback") {
  Endless(Lane::kChange);
  for (size_t i = 0; i < jobs::JobQueue::kMostWaiting; ++i) Quick(Lane::kChange);
  CHECK(Says(Submit(Lane::kChange, nullptr).status(), "jobs are waiting already"));
  CHECK(EndOf(Quick(Lane::kRollback)) == v1::JOB_STATE_SUCCEEDED);
}

TEST_CASE_METHOD(QueueFixture, "only its owner and root can cancel a job") {
  const JobPointer job = Endless(Lane::kChange);
  CHECK(Is(Reason::kDenied, queue_.Cancel(job->Summary().id(), kOwner + 1)));
  CHECK(queue_.Cancel(job->Summary().id(), 0).ok());
  CHECK(EndOf(job) == v1::JOB_STATE_CANCELLED);
}

TEST_CASE_METHOD(QueueFixture, "an exception fails its job, is recorded, and stops no other job") {
  const JobPointer job = Submit(Lane::kChange, [](jobs::Job&) -> Status {
                           throw std::runtime_error("no memory");
                         }).value();
  CHECK(ResultOf(job).error().reason() == "internal");
  CHECK(absl::StrContains(database_->GetJob(job->Summary().id())->error().message(), "no memory"));
  CHECK(EndOf(Quick(Lane::kChange)) == v1::JOB_STATE_SUCCEEDED);
}

}  // namespace
}  // namespace mlstack::testing
