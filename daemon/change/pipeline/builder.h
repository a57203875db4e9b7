// Runs source builds: makes the packages whose component has a `build` table in the catalog.
#pragma once

#include "daemon/base/packages.h"
#include "daemon/catalog/catalog.h"
#include "daemon/change/pipeline/resolver.h"
#include "daemon/jobs/job.h"
#include "daemon/plan/builds.h"
#include "daemon/store/store.h"

namespace mlstack::change {

// The catalog says what such a package requires, so a plan can be shown before any compiling.
class Builder {
 public:
  Builder(jobs::Workers& workers, const store::Store& store, const Catalog& catalog, jobs::Job& job,
          Resolver& resolver, const v1::Recipe& recipe)
      : workers_(workers),
        store_(store),
        catalog_(catalog),
        job_(job),
        resolver_(resolver),
        recipe_(recipe) {}

  // Tells the task the source of each such package: the one in `kept`, else the newest. An app is
  // packed at once, since its requirements are in its source.
  Status Provide(const base::Packages& kept, worker::ResolveTask& task);

  // Runs the source builds of the `packages` that are not stored. All others must be stored.
  Status BuildMissing(const worker::ResolveTask& task, base::Packages& packages);

 private:
  Status Build(const plan::SourceBuild& source, worker::ResolveTask task, const base::Packages& all,
               v1::Package& package);

  jobs::Workers& workers_;
  const store::Store& store_;
  const Catalog& catalog_;
  jobs::Job& job_;
  Resolver& resolver_;
  const v1::Recipe& recipe_;
};

// Sets each package's build inputs, and its store key if it is stored with those inputs. Adds the
// patches to the task. Refuses a build that could not start.
Status SettleBuilds(const store::Store& store, const Catalog& catalog, bool may_lack_sdk,
                    v1::Plan& plan, worker::ResolveTask& task);

}  // namespace mlstack::change
