#pragma once

#include "daemon/change/pipeline/resolver.h"
#include "daemon/plan/builds.h"

namespace mlstack {

// The packages that components build by their own recipes. The catalog says what such a package
// requires, so a plan can be shown before anything is compiled.
class Builder {
 public:
  Builder(Context& context, const Catalog& catalog, Job& job, Resolver& resolver,
          const v1::Recipe& recipe)
      : context_(context), catalog_(catalog), job_(job), resolver_(resolver), recipe_(recipe) {}

  // Tells the task which source each has: the one in `kept`, else the newest. An app is packed at
  // once, since its requirements are in its source.
  Status Provide(const Packages& kept, worker::ResolveTask& task);

  // Builds those of `packages` that are not stored. All the others must be.
  Status BuildMissing(const worker::ResolveTask& task, Packages& packages);

 private:
  Status Build(const BuildRecipe& recipe, worker::ResolveTask task, const Packages& all,
               v1::Package& package);

  Context& context_;
  const Catalog& catalog_;
  Job& job_;
  Resolver& resolver_;
  const v1::Recipe& recipe_;
};

// Gives each of the plan's packages its build inputs and, if it is stored with those, its key, and
// gives the task the patches. It refuses a build that could not begin.
Status SettleBuilds(Context& context, const Catalog& catalog, bool may_lack_sdk, v1::Plan& plan,
                    worker::ResolveTask& task);

}  // namespace mlstack
