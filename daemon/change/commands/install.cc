#include "common/base/files.h"
#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/pipeline.h"
#include "daemon/change/pipeline/planner.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/components.h"
#include "daemon/plan/drift.h"
#include "daemon/plan/explain.h"
#include "daemon/plan/release.h"
#include "daemon/plan/route.h"
#include "daemon/plan/summary.h"

namespace mlstack {
namespace {

// Whether the components, the channel and the GPUs are those of the active generation.
bool IsInstalledAlready(const v1::Generation& previous, v1::Recipe recipe) {
  const v1::Recipe& before = previous.recipe();
  if (previous.id() == 0 || !Exists(before.python().path())) return false;
  *recipe.mutable_python() = before.python();
  CopySet(before, recipe);
  recipe.set_explicit_targets(before.explicit_targets());
  // To name a component that came as a dependency needs no new generation.
  const auto by_id = [](v1::Recipe& each) {
    for (auto& component : *each.mutable_components()) component.clear_requested();
    std::sort(each.mutable_components()->begin(), each.mutable_components()->end(),
              [](const auto& a, const auto& b) { return a.id() < b.id(); });
  };
  v1::Recipe installed = before;
  by_id(installed);
  by_id(recipe);
  return SameRecipe(installed, recipe);
}

// What a user has named must not go when what first brought it is removed, and targets that are
// the same either way may have been fixed or freed.
Status RecordRequests(Context& context, v1::Generation active, const v1::Recipe& wanted) {
  *active.mutable_recipe()->mutable_components() = wanted.components();
  active.mutable_recipe()->set_explicit_targets(wanted.explicit_targets());
  return context.stacks->Amend(active);
}

// A core component moves when it is named and the catalog has changed what it requires.
bool IsCoreRewritten(const Catalog& catalog, const v1::Generation& previous,
                     const v1::Recipe& next) {
  return std::ranges::any_of(
      previous.recipe().components(), [&](const v1::InstalledComponent& before) {
        const v1::InstalledComponent* after = FindInstalled(next, before.id());
        return after != nullptr && IsCore(catalog, previous, before.id()) &&
               !std::ranges::equal(before.requirements(), after->requirements());
      });
}

// What the catalog knows to mend the failed checks of these components.
template <typename Checks>
Strings RepairsFor(const Catalog& catalog, const Checks& checks, const Strings& ids) {
  Strings repairs;
  for (const v1::CheckResult& check : checks) {
    if (catalog.component().contains(check.repair()) &&
        (ids.empty() || Contains(ids, check.component())))
      repairs.push_back(check.repair());
  }
  return repairs;
}

Status InstallIds(const Hurdles& hurdles, Context& context, const Catalog& catalog,
                  const v1::InstallRequest& request, Strings ids, Job& job) {
  ASSIGN_OR_RETURN(const v1::Generation previous, context.stacks->Active(job.Summary().stack()));
  for (const std::string& repair : RepairsFor(catalog, previous.checks(), ids)) {
    if (!Contains(ids, repair)) ids.push_back(repair);
  }
  const v1::Machine machine = context.scanner->Scan()->machine;
  const Change change{.context = context,
                      .job = job,
                      .catalog = catalog,
                      .previous = previous,
                      .dry_run = request.dry_run(),
                      .agreed_digest = request.plan_digest(),
                      .needs_consent = hurdles.needs_consent,
                      .speed_gate = hurdles.gate};

  v1::Plan plan;
  // An emptied stack starts afresh.
  const bool has_components = !previous.recipe().components().empty();
  RETURN_IF_ERROR(ChooseChannel(
      catalog, machine, {.channel = request.channel(), .targets = ToStrings(request.targets())},
      has_components ? &previous.recipe() : nullptr, plan));
  RETURN_IF_ERROR(AddComponents(catalog, previous.recipe(), ids, plan));
  if (IsInstalledAlready(previous, plan.recipe())) {
    for (const std::string& notice : GpuDrift(catalog, previous, machine)) job.Notice(notice);
    for (const v1::CheckResult& check : previous.checks()) {
      if (check.outcome() != v1::OUTCOME_FAIL) continue;
      job.Notice(StrCat(check.component(), " failed its last check: see `mlstack verify`"));
    }
    if (!request.dry_run()) RETURN_IF_ERROR(RecordRequests(context, previous, plan.recipe()));
    return change.Unchanged(
        StrCat(Commas(ids), ids.size() == 1 ? " is" : " are", " already installed"));
  }
  if (!plan.recipe().targets().empty()) {
    AddNotice(plan, context.workers->GpuObstacle());
  }
  job.Step(StrCat("Resolving ", Commas(ids), " in channel ", plan.recipe().channel()));
  Planner planner(context, catalog, job, previous, machine.wsl());
  auto solution = planner.Solve(plan, {.core = IsCoreRewritten(catalog, previous, plan.recipe())});
  if (BlamesPackages(solution.status()) && request.unseal()) {
    solution = planner.Solve(plan, {.core = true});
  }
  RETURN_IF_ERROR(solution.status());
  return change.Apply(std::move(solution->plan), solution->task);
}

}  // namespace

Status Install(Context& context, const v1::InstallRequest& request, Job& job) {
  return InstallThrough({}, context, request, job);
}

Status InstallThrough(const Hurdles& hurdles, Context& context, const v1::InstallRequest& request,
                      Job& job) {
  job.Phase("plan");
  RETURN_IF_ERROR(RefreshCatalogIfDue(context, job, false));
  ASSIGN_OR_RETURN(const auto catalog, context.catalog->Get());
  if (request.components().empty()) {
    return BadInput("no component was named", "run `mlstack list` to see them");
  }
  ASSIGN_OR_RETURN(const auto expanded, ExpandNames(*catalog, ToStrings(request.components())));
  Strings ids;
  for (const auto& [id, named] : expanded) ids.push_back(id);
  for (const std::string& id : request.repairs()) {
    const auto adds_it = [&](const auto& entry) { return entry.second.adds() == id; };
    if (std::ranges::none_of(catalog->repair(), adds_it))
      return BadInput(StrCat("`", OneLine(id, 60), "` is not a repair"), "run the command again");
    ids.push_back(id);
  }
  Status status = InstallIds(hurdles, context, *catalog, request, ids, job);
  const Strings repairs = RepairsFor(*catalog, job.result().checks(), {});
  if (!Is(Reason::kCheckFailed, status) || repairs.empty() || Contains(ids, repairs[0]))
    return status;

  job.Step(StrCat("A check failed. Repairing that with ", Commas(repairs)));
  ids.insert(ids.end(), repairs.begin(), repairs.end());
  *job.result().mutable_repairs() = request.repairs();
  job.result().mutable_repairs()->Add(repairs.begin(), repairs.end());
  // Whoever agreed to the first plan has not agreed to this one, which may compile for an hour.
  v1::InstallRequest repairing = request;
  repairing.clear_plan_digest();
  return InstallIds({.gate = hurdles.gate, .needs_consent = !request.plan_digest().empty()},
                    context, *catalog, repairing, ids, job);
}

}  // namespace mlstack
