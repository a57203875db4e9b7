#include "common/base/files.h"
#include "daemon/base/log.h"
#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/pipeline.h"
#include "daemon/change/pipeline/planner.h"
#include "daemon/plan/explain.h"
#include "daemon/plan/summary.h"

namespace mlstack {
namespace {

// The same files where the same kind of Python can be had, and else the same versions.
StatusOr<Solution> PlanRebuild(Planner& planner, const v1::Generation& active,
                               const StatusOr<v1::Python>& python, bool dry_run) {
  v1::Plan plan;
  *plan.mutable_recipe() = active.recipe();
  if (!python.ok()) {
    plan.mutable_recipe()->clear_pins();
    AddNotice(plan, StrCat("Python ", active.recipe().python().version(),
                           " is gone, so the packages are resolved again"));
    return planner.Solve(plan);
  }
  *plan.mutable_recipe()->mutable_python() = *python;
  *plan.mutable_packages() = active.packages();
  AddChoice(plan, "python", python->version(), python->path());
  return planner.Adopt(std::move(plan), false, !dry_run);
}

// Through its hard links, a damaged stored file is damaged in every generation that has it.
void MarkSharers(Context& context, const v1::Generation& damaged, const Strings& keys, Job& job) {
  for (const std::string& stack : context.stacks->Names()) {
    for (const uint32_t id : context.stacks->Ids(stack)) {
      const v1::Generation each = context.stacks->Get(stack, id).value_or(v1::Generation());
      const bool is_own = stack == damaged.stack() && id == damaged.id();
      if (!is_own && std::ranges::none_of(each.packages(), [&](const v1::Package& package) {
            return Contains(keys, package.store_key());
          }))
        continue;
      LogIfFailed(context.stacks->MarkDamaged(stack, id));
      if (each.active() && !is_own)
        job.Notice(StrCat("stack ", stack, " has the same damage: run `mlstack repair --stack ",
                          stack, "`"));
      const auto venvs = context.leases->UnlessHeld(stack, id, [] {});
      if (venvs.empty()) continue;
      job.Notice(StrCat("a venv of uid ", Commas(venvs), " is over the damaged generation ", id,
                        " of stack ", stack, ": move it on with `mlstack venv DIR`"));
    }
  }
}

StatusOr<worker::AuditResult> HashFiles(Context& context, const v1::Generation& generation,
                                        bool find_strays, Job& job) {
  job.Phase("audit", StrCat("Hashing the files of generation ", generation.id()));
  worker::Task task;
  *task.mutable_audit()->mutable_generation() = generation;
  task.mutable_audit()->set_store_dir(context.store->folder());
  task.mutable_audit()->set_find_strays(find_strays);
  ASSIGN_OR_RETURN(const Scratch scratch, context.workers->NewScratch());
  worker::AuditResult result;
  RETURN_IF_ERROR(context.workers->RunTask(
      {.what = "hashing the files",
       .scratch = scratch.path(),
       .readable = {generation.path(), context.store->folder()},
       .deadline = std::chrono::hours(4)},
      task, job.Watch(), [&](const worker::Event& event) { result = event.audit(); }));
  return result;
}

}  // namespace

Status RefuseDamagedPackages(Context& context, const v1::Generation& linked, Job& job) {
  const auto is_suspect = [&](const v1::Package& package) {
    return context.store->WasWrittenInto(package.store_key());
  };
  if (std::ranges::none_of(linked.packages(), is_suspect)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const worker::AuditResult found, HashFiles(context, linked, false, job));
  for (const v1::Package& package : linked.packages()) {
    if (Contains(found.unfit(), package.name()))
      RETURN_IF_ERROR(context.store->Remove(package.store_key(), context.TemporaryDir()));
  }
  if (found.unfit().empty()) return absl::OkStatus();
  return Failure(Reason::kDamaged,
                 StrCat("something has written into the stored copy of ", Commas(found.unfit()),
                        ", so it was discarded"),
                 "run the command again, which fetches it afresh");
}

StatusOr<worker::AuditResult> AuditFiles(Context& context, const v1::Generation& generation,
                                         bool find_strays, Job& job) {
  ASSIGN_OR_RETURN(worker::AuditResult result, HashFiles(context, generation, find_strays, job));
  *job.result().mutable_audit() = result.audit();
  if (result.audit().damaged_files() > 0) {
    LogIfFailed(context.stacks->MarkDamaged(generation.stack(), generation.id()));
  } else if (find_strays && !job.beside()) {
    LogIfFailed(context.stacks->MarkSound(generation));
  }
  return result;
}

Status Repair(Context& context, const v1::RepairRequest& request, Job& job) {
  ASSIGN_OR_RETURN(const auto catalog, context.catalog->Get());
  ASSIGN_OR_RETURN(const v1::Generation active,
                   context.stacks->RequireActive(job.Summary().stack()));
  ASSIGN_OR_RETURN(const worker::AuditResult found, AuditFiles(context, active, true, job));
  Planner planner(context, *catalog, job, active, context.scanner->Scan()->machine.wsl());
  const StatusOr<v1::Python> python = planner.FindPython(active.recipe(), false);
  if (!python.ok() && !Is(Reason::kUnsolvable, python.status())) return python.status();
  Change change{.context = context,
                .job = job,
                .catalog = *catalog,
                .previous = active,
                .dry_run = request.dry_run(),
                .agreed_digest = request.plan_digest(),
                .supersedes = true};
  const bool same_python = python.ok() && python->path() == active.recipe().python().path();
  if (same_python && found.audit().damaged_files() == 0 && found.unfit().empty()) {
    RETURN_IF_ERROR(change.Unchanged("its files and its Python are sound"));
    return request.dry_run() || active.recipe().components().empty() ? absl::OkStatus()
                                                                     : Verify(context, {}, job);
  }

  Strings keys;
  for (const v1::Package& package : active.packages()) {
    if (!Contains(found.unfit(), package.name())) continue;
    keys.push_back(package.store_key());
    job.Notice(StrCat("the stored ", package.name(), " ", package.version(),
                      " is damaged too, and must be fetched again"));
    if (!request.dry_run())
      RETURN_IF_ERROR(context.store->Remove(package.store_key(), context.TemporaryDir()));
  }
  if (!request.dry_run()) MarkSharers(context, active, keys, job);
  ASSIGN_OR_RETURN(Solution solution, PlanRebuild(planner, active, python, request.dry_run()));
  // Other files for the same versions are what a repair is for. Other versions are not.
  change.needs_consent =
      std::ranges::any_of(ChangesBetween(active.packages(), solution.plan.packages()),
                          [](const v1::PackageChange& each) {
                            return each.has_from_index() || each.from() != each.to();
                          });
  const Status status = change.Apply(std::move(solution.plan), solution.task);
  const bool was_bundled = std::ranges::any_of(active.packages(), &v1::Package::has_wheel_sha256);
  return was_bundled && Is(Reason::kTransient, status)
             ? WithHint(status, "without a network, import its bundle again")
             : status;
}

}  // namespace mlstack
