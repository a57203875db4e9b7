#include "common/python/requirement.h"
#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/pipeline.h"
#include "daemon/change/pipeline/resolver.h"
#include "daemon/plan/components.h"
#include "daemon/plan/isolation.h"
#include "daemon/plan/release.h"
#include "daemon/plan/requests.h"

namespace mlstack::change {

Status Remove(catalog::CatalogSource& catalogs, const store::Stacks& stacks, Pipeline& pipeline,
              const v1::RemoveRequest& request, jobs::Job& job) {
  job.Phase("plan");
  ASSIGN_OR_RETURN(const auto catalog, catalogs.Get());
  RETURN_IF_ERROR(stacks.CheckKnown(job.Summary().stack()));
  ASSIGN_OR_RETURN(const auto active, stacks.Active(job.Summary().stack()));
  const Change change{.job = job,
                      .catalog = *catalog,
                      .active = active,
                      .dry_run = request.dry_run(),
                      .agreement = Agreement::In(request)};
  const v1::Generation& previous = change.previous();
  ASSIGN_OR_RETURN(Strings ids, plan::InstalledIds(*catalog, previous.recipe(),
                                                   ToStrings(request.components())));
  for (const std::string& name : request.packages())
    ids.push_back(plan::PlainPackageId(RequiredName(name).empty() ? name : RequiredName(name)));
  if (ids.empty()) return BadInput("nothing to remove was named", "see `mlstack remove --help`");
  v1::Plan plan;
  ASSIGN_OR_RETURN(*plan.mutable_recipe(), plan::RemoveComponents(previous.recipe(), ids));
  if (plan.recipe().components_size() == previous.recipe().components_size()) {
    for (const std::string& id : ids) {
      const catalog::Component* known = Find(catalog->component(), id);
      const std::string own = known != nullptr ? known->stack() : "";
      if (!own.empty() && own != job.Summary().stack())
        job.Notice(StrCat(id, " has a stack of its own: give --stack ", own));
    }
    return ReportUnchanged(
        stacks, StrCat(Commas(ids), ids.size() == 1 ? " is" : " are", " not installed"), job);
  }

  job.Phase("resolve");
  ASSIGN_OR_RETURN(Resolver resolver, pipeline.NewOfflineResolver(*catalog, job));
  const auto resolve = [&]() -> StatusOr<worker::ResolveTask> {
    worker::ResolveTask task = plan::ResolveTaskFor(*catalog, previous, plan.recipe(), false);
    task.set_offline(true);
    ASSIGN_OR_RETURN(*plan.mutable_packages(), resolver.Resolve(plan.recipe(), task));
    return task;
  };
  // The PyTorch set's exact versions stay only if what remains needs torch, directly or not.
  plan.mutable_recipe()->clear_pins();
  ASSIGN_OR_RETURN(worker::ResolveTask task, resolve());
  if (const Strings versions = plan::SetVersionsStillNeeded(*catalog, previous.recipe(), plan);
      !versions.empty()) {
    plan.mutable_recipe()->mutable_pins()->Assign(versions.begin(), versions.end());
    ASSIGN_OR_RETURN(task, resolve());
  }
  return pipeline.Apply(change, {std::move(plan), std::move(task)});
}

}  // namespace mlstack::change
