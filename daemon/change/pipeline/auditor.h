// Finds files that have changed since they were installed, by hashing them in a worker.
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/store/generations/stacks.h"
#include "daemon/store/store.h"

namespace mlstack::change {

class Auditor {
 public:
  // `trash` is the folder through which stored packages are deleted.
  Auditor(jobs::Workers& workers, const store::Store& store, store::Stacks& stacks,
          std::string trash)
      : workers_(workers), store_(store), stacks_(stacks), trash_(std::move(trash)) {}

  // Hashes the generation's files, records whether it is damaged, and puts the findings into the
  // job's result. With `find_strays` it also looks for files that nothing installed.
  StatusOr<worker::AuditResult> AuditFiles(const v1::Generation& generation, bool find_strays,
                                           jobs::Job& job);
  // Keeps a new generation from inheriting, through hard links, files that were changed in another.
  Status RefuseDamagedPackages(const v1::Generation& linked, jobs::Job& job);
  // Removes the package's damaged copy from the store.
  Status Discard(const v1::Package& package) const;

 private:
  StatusOr<worker::AuditResult> HashFiles(const v1::Generation& generation, bool find_strays,
                                          jobs::Job& job);

  jobs::Workers& workers_;
  const store::Store& store_;
  store::Stacks& stacks_;
  const std::string trash_;
};

}  // namespace mlstack::change
