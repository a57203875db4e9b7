#include "daemon/workflow/change.h"

#include "common/files.h"
#include "daemon/plan/summary.h"
#include "daemon/util/log.h"
#include "daemon/util/tree.h"
#include "daemon/workflow/checks.h"
#include "daemon/workflow/stock.h"

namespace mlstack {

Status ReportActive(Context& context, const std::string& stack, Job& job) {
  ASSIGN_OR_RETURN(v1::Generation active, context.stacks->Active(stack));
  if (active.id() != 0) *job.result().mutable_generation() = std::move(active);
  return absl::OkStatus();
}

Status Change::Unchanged(const std::string& why) const {
  job.Step(StrCat("Nothing to do: ", why));
  return ReportActive(context, job.Summary().stack(), job);
}

Status Change::Apply(v1::Plan plan, const worker::ResolveTask& task) const {
  ASSIGN_OR_RETURN(const uint64_t free_bytes, FreeBytes(context.config.state_dir()));
  plan.set_stack(job.Summary().stack());
  Summarize(previous, free_bytes, plan);
  v1::JobEvent event;
  *event.mutable_plan() = *job.result().mutable_plan() = plan;
  job.Publish(event);
  if (!agreed_digest.empty() && agreed_digest != plan.digest()) {
    return WithHint(absl::AbortedError("the plan has changed since it was shown"),
                    "run the command again to see the new one");
  }
  RETURN_IF_ERROR(CheckSpace(plan, BytesDownloaded(context.DownloadsDir(), plan.packages()),
                             context.config.state_dir()));
  if (dry_run) return ReportActive(context, plan.stack(), job);

  v1::Generation generation;
  generation.set_stack(plan.stack());
  if (previous.id() != 0) generation.set_parent(previous.id());
  generation.set_action(job.Summary().action());
  *generation.mutable_recipe() = plan.recipe();
  *generation.mutable_packages() = plan.packages();
  const size_t missing = std::ranges::count(plan.packages(), false, &v1::Package::has_store_key);
  job.Phase("fetch", missing == 0 ? "" : StrCat("Fetching ", Counted(missing, "package")));
  RETURN_IF_ERROR(Stock(context, job, task).Supply(*generation.mutable_packages()));

  if (Status built = Build(generation); !built.ok()) {
    LogIfFailed(context.stacks->Abandon(generation.stack()));
    return built;
  }
  job.result().set_changed(true);
  TidyDownloads(context.DownloadsDir(), started);
  return ReportActive(context, generation.stack(), job);
}

Status Change::Build(v1::Generation& generation) const {
  RETURN_IF_ERROR(job.CheckCancelled());
  job.Phase("link");
  generation.set_created(Timestamp());
  RETURN_IF_ERROR(context.stacks->Begin(generation));
  job.Step(StrCat("Linking generation ", generation.id()));
  ASSIGN_OR_RETURN(const Strings notices,
                   LinkVenv(generation.path(), generation.recipe().python(), generation.packages(),
                            *context.store, ToStrings(catalog.packages().core())));
  for (const std::string& notice : notices) job.Notice(notice);

  Strings ids;
  for (const auto& component : generation.recipe().components()) ids.push_back(component.id());
  ASSIGN_OR_RETURN(const auto results, RunChecks(context, catalog, generation, ids, job));
  RETURN_IF_ERROR(FirstFailure(
      results, StrCat(previous.id() == 0 ? "nothing was activated"
                                         : StrCat("generation ", previous.id(), " is still active"),
                      "; mend the cause above and try again (the full output is in ",
                      context.config.state_dir(), "/logs/", job.Summary().id(), ".log)")));
  generation.mutable_checks()->Assign(results.begin(), results.end());

  RETURN_IF_ERROR(job.CheckCancelled());
  job.Phase("activate");
  return context.stacks->Commit(generation);
}

}  // namespace mlstack
