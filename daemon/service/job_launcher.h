// Gets the state folder ready for jobs, and puts them into the queue.
#pragma once

#include <memory>
#include <mutex>

#include "daemon/jobs/queue.h"
#include "daemon/service/job_titles.h"
#include "daemon/store/generations/stacks.h"
#include "daemon/store/state_folder.h"
#include "daemon/store/store.h"

namespace mlstack::service {

class JobLauncher {
 public:
  JobLauncher(const store::StateFolder& state, const store::Store& store, store::Stacks& stacks,
              store::Database& database, jobs::Workers& workers, jobs::JobQueue& queue)
      : state_(state),
        store_(store),
        stacks_(stacks),
        database_(database),
        workers_(workers),
        queue_(queue) {}

  // Fails while the state folder is read-only. The first call that finds it writable also clears
  // away what a crash left.
  Status Prepare();
  StatusOr<std::shared_ptr<jobs::Job>> Submit(const JobTitle& title, uid_t caller,
                                              jobs::JobQueue::Work work);

 private:
  const store::StateFolder& state_;
  const store::Store& store_;
  store::Stacks& stacks_;
  store::Database& database_;
  jobs::Workers& workers_;
  jobs::JobQueue& queue_;
  std::once_flag recovered_;
};

}  // namespace mlstack::service
