#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/pipeline.h"
#include "daemon/change/pipeline/resolver.h"
#include "daemon/change/toolchain/uv.h"
#include "daemon/plan/components.h"
#include "daemon/plan/isolation.h"
#include "daemon/plan/release.h"

namespace mlstack {

Status Remove(Context& context, const v1::RemoveRequest& request, Job& job) {
  job.Phase("plan");
  ASSIGN_OR_RETURN(const auto catalog, context.catalog->Get());
  RETURN_IF_ERROR(context.stacks->CheckKnown(job.Summary().stack()));
  ASSIGN_OR_RETURN(const v1::Generation previous, context.stacks->Active(job.Summary().stack()));
  ASSIGN_OR_RETURN(const Strings ids,
                   InstalledIds(*catalog, previous.recipe(), ToStrings(request.components())));
  const Change change{.context = context,
                      .job = job,
                      .catalog = *catalog,
                      .previous = previous,
                      .dry_run = request.dry_run(),
                      .agreed_digest = request.plan_digest()};
  v1::Plan plan;
  ASSIGN_OR_RETURN(*plan.mutable_recipe(), RemoveComponents(previous.recipe(), ids));
  if (plan.recipe().components_size() == previous.recipe().components_size()) {
    for (const std::string& id : ids) {
      const std::string& own = catalog->component().at(id).stack();
      if (!own.empty() && own != job.Summary().stack())
        job.Notice(StrCat(id, " has a stack of its own: give --stack ", own));
    }
    return change.Unchanged(
        StrCat(Commas(ids), ids.size() == 1 ? " is" : " are", " not installed"));
  }

  job.Phase("resolve");
  ASSIGN_OR_RETURN(std::string uv, FindUv(context, *catalog, {plan.recipe().python()}, job));
  ASSIGN_OR_RETURN(Resolver resolver, Resolver::Create(context, *catalog, job, std::move(uv), {}));
  const auto resolve = [&]() -> StatusOr<worker::ResolveTask> {
    worker::ResolveTask task = ResolveTaskFor(*catalog, previous, plan.recipe(), false);
    task.set_offline(true);
    ASSIGN_OR_RETURN(*plan.mutable_packages(), resolver.Resolve(plan.recipe(), task));
    return task;
  };
  // The pins stay only if what remains still needs torch, directly or not.
  plan.mutable_recipe()->clear_pins();
  ASSIGN_OR_RETURN(worker::ResolveTask task, resolve());
  if (const Strings pins = PinsStillNeeded(*catalog, previous.recipe(), plan); !pins.empty()) {
    plan.mutable_recipe()->mutable_pins()->Assign(pins.begin(), pins.end());
    ASSIGN_OR_RETURN(task, resolve());
  }
  return change.Apply(std::move(plan), task);
}

}  // namespace mlstack
