#include "daemon/service/queries/stack_queries.h"

#include "common/base/files.h"
#include "common/base/mlstack_version.h"
#include "common/base/time.h"
#include "common/python/requirement.h"
#include "daemon/base/log.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/components.h"
#include "daemon/plan/drift.h"
#include "daemon/plan/route.h"
#include "daemon/store/generations/record.h"
#include "daemon/tools/components_page.h"

namespace mlstack {
namespace {

constexpr int kJobsInHistory = 20;
constexpr char kWrittenInto[] = "files of this generation have changed since its checks ran";

// What the catalog and one stack say about components.
struct View {
  static StatusOr<View> Of(Context& context, const std::string& written_stack) {
    View view;
    ASSIGN_OR_RETURN(view.stack, StackName(written_stack));
    ASSIGN_OR_RETURN(view.catalog, context.catalog->Get());
    ASSIGN_OR_RETURN(view.active, context.stacks->Active(view.stack));
    if (Contains(context.stacks->WrittenStacks(true), view.stack))
      WithdrawPasses(kWrittenInto, view.active);
    ASSIGN_OR_RETURN(view.passed, context.database->Passed());
    ASSIGN_OR_RETURN(view.pins, context.stacks->Pins(view.stack));
    return view;
  }

  v1::Component Describe(const std::string& id) const {
    const catalog::Component& source = catalog->component().at(id);
    v1::Component component;
    component.set_id(id);
    component.set_kind(KindOf(source));
    component.set_stack(stack);
    *component.mutable_conflicts() = source.conflicts();
    *component.mutable_targets() = source.targets();
    if (!source.tested().empty()) component.set_tested(Printable(source.tested()));
    if (!source.category().empty()) component.set_category(Printable(source.category()));
    if (source.size_mb() > 0) component.set_estimated_bytes(uint64_t{source.size_mb()} * 1'000'000);
    *component.mutable_aliases() = source.aliases();
    *component.mutable_found_by() = source.found_by();
    component.set_repair_only(source.repair_only());
    component.set_summary(Printable(source.summary()));
    component.set_tier(LocalTier(*catalog, id, passed));
    *component.mutable_depends() = source.depends();
    *component.mutable_requirements() = source.requirements();
    *component.mutable_recommends() = source.recommends();
    component.set_installed(FindInstalled(active.recipe(), id) != nullptr);
    if (!component.installed()) return component;
    component.set_pinned(Contains(pins, id));
    if (const auto* main =
            MainPackage(*catalog, *FindInstalled(active.recipe(), id), active.packages())) {
      component.set_version(main->version());
    }
    for (const v1::CheckResult& check : active.checks()) {
      if (check.component() == id) *component.mutable_check() = check;
    }
    return component;
  }

  std::string stack;
  std::shared_ptr<const Catalog> catalog;
  v1::Generation active;
  std::map<std::string, bool> passed;
  Strings pins;
};

// Unless a stack was named, one that has its own is described there.
StatusOr<v1::Component> DescribeIn(Context& context, const View& view, bool named,
                                   const std::string& id) {
  const std::string& own = view.catalog->component().at(id).stack();
  if (named || own.empty()) return view.Describe(id);
  ASSIGN_OR_RETURN(const View other, View::Of(context, own));
  return other.catalog->component().contains(id) ? other.Describe(id) : view.Describe(id);
}

}  // namespace

StatusOr<v1::DaemonStatus> Answer(Context& context, const v1::GetStatusRequest& request) {
  v1::DaemonStatus status;
  status.set_version(kVersion);
  status.set_pid(::getpid());
  status.set_state_dir(Printable(context.config.state_dir()));
  status.set_workers(context.workers->Mode());
  status.set_worker_user(context.workers->user());
  for (const std::string& warning : context.workers->warnings()) status.add_warnings(warning);
  if (const Status loaded = context.catalog->Get().status(); !loaded.ok()) {
    status.add_warnings(Printable(StrCat("the catalog cannot be used: ", loaded.message())));
  }
  if (const Status ready = context.CheckJobsCanRun(); !ready.ok()) {
    status.add_warnings(Printable(StrCat("no job can run: ", ready.message())));
  }
  for (const std::string& warning : context.warnings) status.add_warnings(Printable(warning));
  *status.mutable_catalog() = context.remote_catalog->State(Now());
  const auto catalog = context.catalog->GetOrBuiltin();
  const v1::Machine machine = context.scanner->Scan()->machine;
  *status.mutable_distro() = machine.distro();
  *status.mutable_gpus() = machine.gpus();

  ASSIGN_OR_RETURN(const std::string wanted, StackName(request.stack()));
  RETURN_IF_ERROR(context.stacks->CheckKnown(wanted));
  const Strings written = context.stacks->WrittenStacks(request.quick());
  for (const std::string& stack : context.stacks->Names()) {
    if (!request.stack().empty() && stack != wanted) continue;
    if (auto active = context.stacks->Active(stack); active.ok()) {
      for (const std::string& notice : GpuDrift(*catalog, *active, machine))
        status.add_warnings(notice);
      if (!Exists(active->recipe().python().path())) {
        status.add_warnings(StrCat("the Python of stack ", stack,
                                   " is gone: run `mlstack repair --stack ", stack, "`"));
      }
      if (Contains(written, stack)) {
        WithdrawPasses(kWrittenInto, *active);
        status.add_warnings(StrCat("something has written into generation ", active->id(),
                                   " of stack ", stack, ": run `mlstack repair --stack ", stack,
                                   "`"));
      }
      *status.add_stacks() = *std::move(active);
    } else {
      status.add_warnings(Printable(active.status().message()));
    }
  }
  for (v1::UpdateItem& item : context.PendingUpdates()) {
    if (request.stack().empty() || item.stack() == wanted)
      *status.add_pending_updates() = std::move(item);
  }
  for (v1::JobSummary& job : context.jobs->Unfinished()) *status.add_jobs() = std::move(job);
  return status;
}

StatusOr<v1::ComponentList> Answer(Context& context, const v1::ListComponentsRequest& request) {
  ASSIGN_OR_RETURN(const View view, View::Of(context, request.stack()));
  v1::ComponentList list;
  list.set_stack(view.stack);
  for (const std::string& id : SortedKeys(view.catalog->component())) {
    ASSIGN_OR_RETURN(*list.add_components(),
                     DescribeIn(context, view, !request.stack().empty(), id));
  }
  for (const std::string& id : SortedKeys(view.catalog->set())) {
    v1::ComponentSet& set = *list.add_sets();
    set.set_id(id);
    set.set_summary(Printable(view.catalog->set().at(id).summary()));
    *set.mutable_components() = view.catalog->set().at(id).components();
  }
  for (const std::string& id : ChannelsInOrder(*view.catalog)) {
    const catalog::Channel& source = view.catalog->channel().at(id);
    v1::Channel& channel = *list.add_channels();
    channel.set_id(id);
    channel.set_summary(Printable(source.summary()));
    if (!source.rocm().empty()) channel.set_rocm(Printable(source.rocm()));
    *channel.mutable_targets() = source.targets();
  }
  return list;
}

StatusOr<v1::Component> Answer(Context& context, const v1::GetComponentRequest& request) {
  ASSIGN_OR_RETURN(const View view, View::Of(context, request.stack()));
  ASSIGN_OR_RETURN(const std::string id, FindComponent(*view.catalog, request.id()));
  return DescribeIn(context, view, !request.stack().empty(), id);
}

StatusOr<v1::Route> Answer(Context& context, const v1::RouteRequest& request) {
  const auto catalog = context.catalog->Get();
  auto route = !catalog.ok() ? catalog.status()
                             : RouteInstall(**catalog, context.scanner->Scan()->machine, request,
                                            [&](const std::string& stack) {
                                              return context.stacks
                                                  ->Active(StackName(stack).value_or("default"))
                                                  .value_or(v1::Generation())
                                                  .recipe();
                                            });
  if (route.ok()) return route;
  // The install first fetches a signed catalog that is due, which may know the name. Else it says
  // what is wrong.
  v1::Route plain;
  v1::InstallPart& leg = *plain.add_legs();
  leg.set_stack(request.stack());
  leg.set_channel(request.channel());
  *leg.mutable_components() = request.components();
  return plain;
}

StatusOr<v1::History> Answer(Context& context, const v1::GetHistoryRequest& request) {
  v1::History history;
  ASSIGN_OR_RETURN(*history.mutable_stack(), StackName(request.stack()));
  for (const uint32_t id : context.stacks->Ids(history.stack())) {
    auto generation = context.stacks->Get(history.stack(), id);
    LogIfFailed(generation.status());
    if (!generation.ok()) continue;
    if (generation->active() ? Contains(context.stacks->WrittenStacks(true), history.stack())
                             : context.stacks->IsDamaged(history.stack(), id))
      WithdrawPasses(kWrittenInto, *generation);
    // The two messages number their fields alike.
    generation->clear_packages();
    generation->clear_format();
    history.add_generations()->ParseFromString(generation->SerializeAsString());
  }
  ASSIGN_OR_RETURN(const auto jobs, context.database->RecentJobs(history.stack(), kJobsInHistory));
  history.mutable_jobs()->Assign(jobs.begin(), jobs.end());
  return history;
}

}  // namespace mlstack
