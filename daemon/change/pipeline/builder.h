#pragma once

#include "daemon/base/packages.h"
#include "daemon/catalog/catalog.h"
#include "daemon/change/pipeline/resolver.h"
#include "daemon/jobs/job.h"
#include "daemon/plan/builds.h"
#include "daemon/store/store.h"

namespace mlstack::change {

// The packages that components build by their own recipes. The catalog says what such a package
// requires, so a plan can be shown before anything is compiled.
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

  // Tells the task which source each has: the one in `kept`, else the newest. An app is packed at
  // once, since its requirements are in its source.
  Status Provide(const base::Packages& kept, worker::ResolveTask& task);

  // Builds those of `packages` that are not stored. All the others must be.
  Status BuildMissing(const worker::ResolveTask& task, base::Packages& packages);

 private:
  Status Build(const plan::SourceBuild& recipe, worker::ResolveTask task, const base::Packages& all,
               v1::Package& package);

  jobs::Workers& workers_;
  const store::Store& store_;
  const Catalog& catalog_;
  jobs::Job& job_;
  Resolver& resolver_;
  const v1::Recipe& recipe_;
};

// Gives each of the plan's packages its build inputs and, if it is stored with those, its key, and
// gives the task the patches. It refuses a build that could not begin.
Status SettleBuilds(const store::Store& store, const Catalog& catalog, bool may_lack_sdk,
                    v1::Plan& plan, worker::ResolveTask& task);

}  // namespace mlstack::change
