#pragma once

#include <string>

#include "daemon/base/packages.h"
#include "daemon/catalog/catalog.h"
#include "daemon/jobs/job.h"
#include "daemon/store/generations/venv.h"
#include "daemon/store/store.h"

namespace mlstack::change {

// One job's dealings with the indexes: listing, resolving, and building the source packages that a
// resolution holds, since only the built wheel tells their dependencies for sure.
class Resolver {
 public:
  // `routing` has both indexes. It may be empty if every task is offline.
  static StatusOr<Resolver> Create(jobs::Workers& workers, const store::Store& store,
                                   const Catalog& catalog, jobs::Job& job, std::string uv,
                                   worker::Routing routing);

  StatusOr<worker::Listings> List(const Strings& names,
                                  std::chrono::seconds deadline = std::chrono::minutes(10));
  // Completes the task, and refuses what the plan's isolation refuses.
  StatusOr<base::Packages> Resolve(const v1::Recipe& recipe, worker::ResolveTask& task);

  // For packages that were chosen earlier: builds those from source that are not stored.
  Status BuildMissing(const v1::Recipe& recipe, worker::ResolveTask task, base::Packages& packages);

  // Fills in the task's paths and routing.
  void Complete(worker::ResolveTask& task) const;

  struct Script {
    // What follows the Python of the build's venv. The requirements that it has come after them.
    Strings words;
    Strings readable;
    Strings needs;
  };
  // Runs a script that makes built.whl, again in a larger venv if it asks for more, and stores
  // that.
  Status RunBuild(Script script, const v1::Recipe& recipe, const worker::ResolveTask& task,
                  v1::Package& package);

 private:
  Resolver(jobs::Workers& workers, const store::Store& store, const Catalog& catalog,
           jobs::Job& job, std::string uv, worker::Routing routing, jobs::Scratch pages);
  StatusOr<worker::Resolution> ResolveOnce(const worker::ResolveTask& task);
  Status Build(v1::Package package, const v1::Recipe& recipe, const worker::ResolveTask& task);
  Status MakeBuildVenv(const std::string& path, const v1::Package& package, const Strings& needs,
                       v1::Recipe recipe, worker::ResolveTask task);

  jobs::Workers& workers_;
  const store::Store& store_;
  const Catalog& catalog_;
  jobs::Job& job_;
  std::string uv_;
  worker::Routing routing_;
  jobs::Scratch pages_;
  // The source packages whose builds are waiting for another's.
  Strings building_;
};

}  // namespace mlstack::change
