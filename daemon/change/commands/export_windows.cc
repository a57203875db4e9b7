#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/package_fetcher.h"
#include "daemon/change/pipeline/planner.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/components.h"
#include "daemon/plan/route.h"
#include "daemon/plan/windows.h"
#include "daemon/store/downloads.h"
#include "daemon/store/generations/lockfile.h"

namespace mlstack::change {
namespace {

StatusOr<v1::Plan> OutlineForWindows(const Catalog& catalog,
                                     const v1::ExportForWindowsRequest& request,
                                     const v1::Recipe& active) {
  Strings names = ToStrings(request.components());
  plan::Additions additions;
  for (const v1::InstalledComponent& component : active.components()) {
    if (!request.components().empty() || !component.requested()) continue;
    component.has_package() ? additions.packages.push_back(component.requirements(0))
                            : names.push_back(component.id() + component.bound());
  }
  ASSIGN_OR_RETURN(const auto expanded,
                   plan::ExpandNames(catalog, names.empty() ? Strings{"pytorch"} : names));
  Strings ids;
  for (const plan::WantedComponent& each : expanded) {
    ids.push_back(each.id);
    if (each.bound) additions.bounds[each.id] = *each.bound;
  }
  if (request.targets().empty() || Contains(request.targets(), plan::kAutomaticTarget))
    return BadInput("the GPU of the Windows machine is not known",
                    "give it, as in --target gfx1201");
  v1::Plan plan;
  RETURN_IF_ERROR(plan::ChooseChannel(
      catalog, v1::Machine(),
      {.channel = request.channel(), .targets = ToStrings(request.targets())}, nullptr, plan));
  if (!catalog.channel().at(plan.recipe().channel()).windows())
    return BadInput(StrCat("channel ", plan.recipe().channel(), " has no wheels for Windows"),
                    "give --channel latest or nightly");
  RETURN_IF_ERROR(plan::AddComponents(catalog, v1::Recipe(), ids, plan, additions));
  // The install script builds AMD's `rocm` package without an index, so the lock needs setuptools.
  plan.mutable_recipe()->mutable_components(0)->add_requirements("setuptools>=70.1");
  return plan;
}

}  // namespace

Status ExportForWindows(CatalogRefresher& catalogs, const store::Stacks& stacks, Pipeline& pipeline,
                        const v1::ExportForWindowsRequest& request, jobs::Job& job) {
  RETURN_IF_ERROR(catalogs.RefreshIfDue(job, false));
  ASSIGN_OR_RETURN(const auto usual, catalogs.Get());
  const Catalog catalog = plan::ForWindows(*usual);
  ASSIGN_OR_RETURN(const v1::Generation active, stacks.ActiveOrEmpty(job.Summary().stack()));
  ASSIGN_OR_RETURN(const v1::Plan outline, OutlineForWindows(catalog, request, active.recipe()));
  job.Step("Resolving for Windows in channel " + outline.recipe().channel());
  const v1::Generation nothing;
  ASSIGN_OR_RETURN(Solution solution, pipeline.NewPlanner(catalog, job, nothing, false)
                                          .SolveForWindows(outline, plan::WindowsPython(catalog)));
  for (const std::string& notice : solution.plan.notices()) job.Notice(notice);

  v1::Generation generation;
  *generation.mutable_recipe() = solution.plan.recipe();
  *generation.mutable_packages() = solution.plan.packages();
  for (v1::Package& package : *generation.mutable_packages()) {
    if (package.has_sha256()) continue;
    job.Step(StrCat("Fetching ", package.name(), ", for which its index gives no hash"));
    RETURN_IF_ERROR(pipeline.NewFetcher(job, FetchSettingsOf(solution.task)).Fetch(package));
    store::DiscardDownload(job.downloads(), package.url());
  }
  v1::WindowsExport& result = *job.result().mutable_windows();
  result.set_lock(store::Lockfile(generation));
  result.set_script(plan::WindowsScript(catalog, generation));
  return absl::OkStatus();
}

}  // namespace mlstack::change
