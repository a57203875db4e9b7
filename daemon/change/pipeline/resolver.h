#pragma once

#include <string>

#include "daemon/service/wiring.h"
#include "daemon/store/generations/venv.h"

namespace mlstack {

// One job's dealings with the indexes: listing, resolving, and building the source packages that a
// resolution holds, since only the built wheel tells their dependencies for sure.
class Resolver {
 public:
  // `routing` has both indexes. It may be empty if every task is offline.
  static StatusOr<Resolver> Create(Context& context, const Catalog& catalog, Job& job,
                                   std::string uv, worker::Routing routing);

  StatusOr<worker::Listings> List(const Strings& names,
                                  std::chrono::seconds deadline = std::chrono::minutes(10));
  // Completes the task, and refuses what the plan's isolation refuses.
  StatusOr<Packages> Resolve(const v1::Recipe& recipe, worker::ResolveTask& task);

  // For packages that were chosen earlier: builds those from source that are not stored.
  Status BuildMissing(const v1::Recipe& recipe, worker::ResolveTask task, Packages& packages);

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
  Resolver(Context& context, const Catalog& catalog, Job& job, std::string uv,
           worker::Routing routing, Scratch pages);
  StatusOr<worker::Resolution> ResolveOnce(const worker::ResolveTask& task);
  Status Build(v1::Package package, const v1::Recipe& recipe, const worker::ResolveTask& task);
  Status MakeBuildVenv(const std::string& path, const v1::Package& package, const Strings& needs,
                       v1::Recipe recipe, worker::ResolveTask task);

  Context& context_;
  const Catalog& catalog_;
  Job& job_;
  std::string uv_;
  worker::Routing routing_;
  Scratch pages_;
  // The source packages whose builds are waiting for another's.
  Strings building_;
};

}  // namespace mlstack
