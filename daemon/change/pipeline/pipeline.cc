#include "daemon/change/pipeline/pipeline.h"

#include "common/base/files.h"
#include "common/base/time.h"
#include "daemon/base/log.h"
#include "daemon/base/tree.h"
#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/builder.h"
#include "daemon/change/pipeline/checks.h"
#include "daemon/change/pipeline/kernel_gate.h"
#include "daemon/change/pipeline/package_fetcher.h"
#include "daemon/change/pipeline/speed_gate.h"
#include "daemon/plan/components.h"
#include "daemon/plan/explain.h"
#include "daemon/plan/summary.h"
#include "daemon/plan/update.h"
#include "daemon/store/generations/component_hook.h"

namespace mlstack {

Status ReportActive(Context& context, const std::string& stack, Job& job) {
  ASSIGN_OR_RETURN(v1::Generation active, context.stacks->Active(stack));
  if (active.id() != 0) *job.result().mutable_generation() = std::move(active);
  return absl::OkStatus();
}

Status ReportSwitch(Context& context, uint32_t id, const Status& outcome, Job& job) {
  const std::string stack = job.Summary().stack();
  if (!outcome.ok() && context.stacks->ActiveId(stack) != id) return outcome;
  job.result().set_changed(true);
  RETURN_IF_ERROR(ReportActive(context, stack, job));
  return WithHint(WithContext(outcome, StrCat("generation ", id,
                                              " is active, but a power cut could undo that")),
                  outcome.ok() ? "" : "check the disk: see `journalctl -k`");
}

Status Change::Unchanged(const std::string& why) const {
  job.Step(StrCat("Nothing to do: ", why));
  return ReportActive(context, job.Summary().stack(), job);
}

Status Change::Apply(v1::Plan plan, const worker::ResolveTask& task) const {
  RETURN_IF_ERROR(Propose(plan));
  return dry_run ? ReportActive(context, plan.stack(), job) : Build(plan, task);
}

Status Change::Propose(v1::Plan& plan) const {
  ASSIGN_OR_RETURN(const Strings pins, context.stacks->Pins(job.Summary().stack()));
  RETURN_IF_ERROR(CheckPins(catalog, previous, pins, plan));
  ASSIGN_OR_RETURN(const uint64_t free_bytes, FreeBytes(context.config.state_dir()));
  plan.set_stack(job.Summary().stack());
  for (const std::string& id : pins) {
    const bool had = FindInstalled(previous.recipe(), id) != nullptr;
    const bool has = FindInstalled(plan.recipe(), id) != nullptr;
    if (had && !has)
      AddNotice(plan, StrCat(id, " is pinned; a rollback brings it back with its pin"));
    if (has && !had) AddNotice(plan, StrCat(id, " is installed afresh, so its earlier pin ends"));
  }
  ASSIGN_OR_RETURN(const std::string caveat, context.workers->CaveatForPlan());
  AddNotice(plan, caveat);
  Summarize(previous, free_bytes, plan);
  v1::JobEvent event;
  *event.mutable_plan() = *job.result().mutable_plan() = plan;
  job.Publish(event);
  if (!agreed_digest.empty() && agreed_digest != plan.digest()) {
    return Failure(Reason::kChanged, "the plan has changed since it was shown",
                   "run the command again to see the new one");
  }
  RETURN_IF_ERROR(CheckSpace(plan, BytesDownloaded(job.downloads(), plan.packages()),
                             context.config.state_dir()));
  if (!needs_consent || dry_run || !agreed_digest.empty()) return absl::OkStatus();
  return Failure(Reason::kNeedsConsent, "this plan was not applied, since nobody has agreed to it",
                 "run the command at a terminal, or with -y");
}

Status Change::Build(const v1::Plan& plan, const worker::ResolveTask& task, bool trial) const {
  v1::Generation generation;
  generation.set_stack(job.Summary().stack());
  if (const uint32_t parent = supersedes ? previous.parent() : previous.id())
    generation.set_parent(parent);
  generation.set_action(job.Summary().action());
  *generation.mutable_recipe() = plan.recipe();
  *generation.mutable_packages() = plan.packages();
  const size_t missing = std::ranges::count_if(plan.packages(), [&](const v1::Package& package) {
    return !package.has_store_key() && (!package.built_from_source() || !bundle.empty());
  });
  job.Phase("fetch", missing == 0 ? ""
                                  : StrCat(bundle.empty() ? "Fetching " : "Taking ",
                                           Counted(missing, "package")));
  RETURN_IF_ERROR(Stock(context, job, task, bundle).Supply(*generation.mutable_packages()));
  if (!std::ranges::all_of(generation.packages(), &v1::Package::has_store_key)) {
    job.Phase("build");
    ASSIGN_OR_RETURN(Resolver resolver,
                     Resolver::Create(context, catalog, job, task.uv(), task.routing()));
    RETURN_IF_ERROR(Builder(context, catalog, job, resolver, plan.recipe())
                        .BuildMissing(task, *generation.mutable_packages()));
  }

  for (v1::Package& package : *generation.mutable_packages()) package.clear_members_digest();

  Status built = LinkAndCheck(generation);
  if (built.ok() && !trial) {
    job.Phase("activate");
    built = ReportSwitch(context, generation.id(),
                         context.stacks->Commit(generation, previous.id()), job);
  }
  if (!job.result().changed()) {
    LogIfFailed(context.stacks->Abandon(generation.stack()));
    return built;
  }
  Strings added;
  for (const auto& component : plan.recipe().components()) {
    if (FindInstalled(previous.recipe(), component.id()) == nullptr)
      added.push_back(component.id());
  }
  LogIfFailed(context.stacks->ChangePins(generation.stack(), {}, added));
  if (speed_gate != nullptr) speed_gate->Keep();
  TidyDownloads(job.downloads(), started);
  return built;
}

Status Change::LinkAndCheck(v1::Generation& generation) const {
  RETURN_IF_ERROR(job.CheckCancelled());
  job.Phase("link");
  generation.set_created(Timestamp());
  RETURN_IF_ERROR(context.stacks->Begin(generation));
  job.Step(StrCat("Linking generation ", generation.id()));
  ASSIGN_OR_RETURN(const Strings notices,
                   LinkVenv(generation.path(), generation.recipe().python(), generation.packages(),
                            *context.store, ToStrings(catalog.packages().core())));
  for (const std::string& notice : notices) job.Notice(notice);
  RETURN_IF_ERROR(WriteComponentHook(catalog, generation));
  RETURN_IF_ERROR(RefuseDamagedPackages(context, generation, job));
  RETURN_IF_ERROR(CheckKernels(context, catalog, previous, generation, job));

  Strings ids;
  for (const auto& component : generation.recipe().components()) ids.push_back(component.id());
  ASSIGN_OR_RETURN(
      const auto results,
      RunChecks(context, catalog, generation, ids, job,
                known_checks != nullptr ? *known_checks : std::vector<v1::CheckResult>()));
  if (known_checks != nullptr)
    known_checks->insert(known_checks->end(), results.begin(), results.end());
  RETURN_IF_ERROR(FirstFailure(
      results, StrCat(previous.id() == 0 ? "nothing was activated"
                                         : StrCat("generation ", previous.id(), " is still active"),
                      "; mend the cause above and try again (`mlstack attach ", job.Summary().id(),
                      "` shows the full output)")));
  generation.mutable_checks()->Assign(results.begin(), results.end());
  if (speed_gate != nullptr) RETURN_IF_ERROR(speed_gate->Vet(catalog, previous, generation));

  return job.CheckCancelled();
}

}  // namespace mlstack
