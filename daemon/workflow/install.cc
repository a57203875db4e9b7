#include "common/files.h"
#include "daemon/hardware/probe.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/components.h"
#include "daemon/plan/isolation.h"
#include "daemon/plan/release.h"
#include "daemon/plan/summary.h"
#include "daemon/workflow/change.h"
#include "daemon/workflow/resolver.h"
#include "daemon/workflow/uv.h"
#include "daemon/workflow/workflows.h"

namespace mlstack {
namespace {

// Whether the components, the channel and the GPUs are those of the active generation.
bool IsInstalledAlready(const v1::Generation& previous, v1::Recipe recipe) {
  const v1::Recipe& before = previous.recipe();
  if (previous.id() == 0 || !Exists(before.python().path())) return false;
  *recipe.mutable_python() = before.python();
  *recipe.mutable_pins() = before.pins();
  if (before.has_stamp()) recipe.set_stamp(before.stamp());
  if (before.has_rocm()) recipe.set_rocm(before.rocm());
  recipe.set_explicit_targets(before.explicit_targets());
  // To name a component that came as a dependency asks for nothing new.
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

class Installer {
 public:
  Installer(const Change& change, bool wsl)
      : change_(change),
        inputs_{.catalog = change.catalog, .previous = change.previous, .wsl = wsl} {}

  // `outline` has the components, the channel and the GPUs.
  Status Run(const v1::Plan& outline) {
    ASSIGN_OR_RETURN(Resolver resolver, FindTools(outline.recipe()));
    v1::Plan plan = outline;
    RETURN_IF_ERROR(Complete(resolver, plan));
    // Left to the resolver, torch would come without its kernels and from any stamp.
    const bool met_anchor = std::ranges::count(plan.packages(), change_.catalog.packages().anchor(),
                                               &v1::Package::name) > 0;
    if (met_anchor && plan.recipe().has_rocm() && plan.recipe().pins().empty()) {
      inputs_.anchor_is_needed = true;
      plan = outline;
      RETURN_IF_ERROR(Complete(resolver, plan));
    }
    return change_.Apply(std::move(plan), task_);
  }

 private:
  StatusOr<Resolver> FindTools(const v1::Recipe& recipe) {
    Context& context = change_.context;
    const Catalog& catalog = change_.catalog;
    ASSIGN_OR_RETURN(pythons_, context.pythons->Candidates(
                                   catalog, change_.previous.recipe().python(), change_.job));
    ASSIGN_OR_RETURN(uv_, FindUv(context, catalog, pythons_, change_.job));
    if (pythons_.empty()) return Failure("this machine has no Python 3", "install it");
    RETURN_IF_ERROR(InstallIfAbsent(pythons_[0]));
    worker::Routing routing = RoutingFor(catalog, catalog.channel().at(recipe.channel()));
    ASSIGN_OR_RETURN(*routing.mutable_pypi_index(),
                     FindPypiIndex(context, uv_, pythons_[0], change_.job));
    return Resolver::Create(context, catalog, change_.job, uv_, std::move(routing));
  }

  Status InstallIfAbsent(v1::Python& python) {
    if (!python.path().empty()) return absl::OkStatus();
    const auto candidate = std::ranges::find(pythons_, python.abi(), &v1::Python::abi);
    ASSIGN_OR_RETURN(python, change_.context.pythons->Install(python.version(), uv_, change_.job));
    *candidate = python;
    return absl::OkStatus();
  }

  Status Complete(Resolver& resolver, v1::Plan& plan) {
    change_.job.Phase("plan");
    ASSIGN_OR_RETURN(const worker::Listings listings,
                     resolver.List(NamesToList(inputs_, plan.recipe())));
    RETURN_IF_ERROR(ChooseRelease(inputs_, listings, pythons_, plan));
    RETURN_IF_ERROR(InstallIfAbsent(*plan.mutable_recipe()->mutable_python()));
    change_.job.Phase("resolve");
    task_ = ResolveTaskFor(change_.catalog, change_.previous, plan.recipe(), inputs_.wsl);
    ASSIGN_OR_RETURN(*plan.mutable_packages(), resolver.Resolve(plan.recipe(), task_));
    return absl::OkStatus();
  }

  const Change& change_;
  ReleaseInputs inputs_;
  std::vector<v1::Python> pythons_;
  std::string uv_;
  worker::ResolveTask task_;
};

}  // namespace

Status Install(Context& context, const v1::InstallRequest& request, Job& job) {
  job.Phase("plan");
  ASSIGN_OR_RETURN(const auto catalog, context.catalog->Get());
  if (request.components().empty()) {
    return BadInput("no component was named", "run `mlstack list` to see them");
  }
  Strings ids;
  for (const std::string& name : request.components()) {
    ASSIGN_OR_RETURN(ids.emplace_back(), FindComponent(*catalog, name));
  }
  ASSIGN_OR_RETURN(const v1::Generation previous, context.stacks->Active(job.Summary().stack()));
  const v1::Machine machine = ProbeMachine(context.config.sysroot(), *catalog, Sensors::kSkip);
  const Change change{.context = context,
                      .job = job,
                      .catalog = *catalog,
                      .previous = previous,
                      .dry_run = request.dry_run(),
                      .agreed_digest = request.plan_digest()};

  v1::Plan plan;
  // An emptied stack starts afresh.
  const bool has_components = !previous.recipe().components().empty();
  RETURN_IF_ERROR(ChooseChannel(
      *catalog, machine, {.channel = request.channel(), .targets = ToStrings(request.targets())},
      has_components ? &previous.recipe() : nullptr, plan));
  RETURN_IF_ERROR(AddComponents(*catalog, previous.recipe(), ids, plan));
  if (IsInstalledAlready(previous, plan.recipe())) {
    return change.Unchanged(
        StrCat(Commas(ids), ids.size() == 1 ? " is" : " are", " already installed"));
  }
  job.Step(StrCat("Resolving ", Commas(ids), " in channel ", plan.recipe().channel()));
  return Installer(change, machine.wsl()).Run(plan);
}

}  // namespace mlstack
