#include "client/cli/install.h"

#include "client/cli/job_view.h"
#include "client/render/plan_text.h"
#include "common/base/process.h"

namespace mlstack::cli {
namespace {

// Rusty Stack's menu had the channels in this order.
StatusOr<std::string> ChannelAskedFor(const Invocation& invocation) {
  const std::map<std::string, std::string> menu = {
      {"1", "legacy"}, {"2", "stable"}, {"3", "latest"}};
  const auto choice = GetVariable("INSTALL_ROCM_PRESEEDED_CHOICE");
  const bool installs_rocm = std::ranges::any_of(invocation.arguments, [](const std::string& name) {
    return Folded(name).starts_with("rocm") || Folded(name).starts_with("amdgpu");
  });
  if (!choice || !installs_rocm || !invocation.channel.empty()) return invocation.channel;
  if (const std::string* channel = Find(menu, Folded(*choice))) return *channel;
  return BadInput(StrCat("INSTALL_ROCM_PRESEEDED_CHOICE is `", *choice, "`"),
                  "set it to 1 (legacy), 2 (stable) or 3 (latest), or give --channel");
}

StatusOr<int> InstallInSystem(Daemon& daemon, const Invocation& invocation,
                              const v1::InstallPart& leg) {
  v1::InstallSystemRequest request;
  *request.mutable_components() = leg.components();
  request.set_channel(leg.channel());
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  request.set_force(invocation.force);
  request.set_dry_run(true);
  JobView view(daemon, invocation);
  ASSIGN_OR_RETURN(const v1::JobResult planned, daemon.Run(request, view.Listener()));
  const v1::SystemPlan& plan = planned.system();
  request.set_dry_run(false);
  request.set_plan_digest(plan.digest());
  request.set_join_groups(invocation.join_groups);
  if (planned.has_error()) return view.Conclude(planned);
  if (plan.steps().empty()) {
    if (invocation.dry_run || !invocation.join_groups) return view.Conclude(planned);
    ASSIGN_OR_RETURN(const v1::JobResult joined, daemon.Run(request, view.Listener()));
    return view.Conclude(joined);
  }
  (invocation.dry_run && !invocation.json ? Print : Say)(PlanText(plan));
  for (const std::string& notice : plan.notices()) SayNotice(notice);
  if (invocation.dry_run) return view.Conclude(planned);

  RETURN_IF_ERROR(AskToGoAhead(invocation));
  if (!plan.groups().empty() && !invocation.join_groups) {
    const std::string offer =
        StrCat("Add you to the groups ", Commas(plan.groups()), ", which may use the GPUs?");
    if (invocation.yes)
      SayNotice(StrCat("you are not in ", Commas(plan.groups()), ": --join-groups adds you"));
    request.set_join_groups(!invocation.yes && Confirm(offer).value_or(false));
  }
  ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, view.Listener()));
  if (!result.has_error()) Say(StrCat("The system has ", Commas(plan.components()), " now."));
  return view.Conclude(result);
}

StatusOr<int> InstallInStack(Daemon& daemon, Invocation invocation, const v1::InstallPart& leg) {
  invocation.stack = leg.stack();
  invocation.arguments = ToStrings(leg.components());
  v1::InstallRequest request;
  request.set_channel(leg.channel());
  request.set_unseal(WantsUnseal(invocation));
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  return RunChange(daemon, invocation, request);
}

StatusOr<int> Install(Daemon& daemon, const Invocation& invocation) {
  v1::RouteRequest request;
  request.set_stack(invocation.stack);
  request.mutable_components()->Assign(invocation.arguments.begin(), invocation.arguments.end());
  ASSIGN_OR_RETURN(*request.mutable_channel(), ChannelAskedFor(invocation));
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  ASSIGN_OR_RETURN(const v1::Route route, daemon.Ask(request));
  for (const std::string& notice : route.notices()) SayNotice(notice);
  if (route.legs().empty())
    return Failure("nothing of that can be installed here", "see `mlstack list`");
  if (invocation.json && route.legs_size() > 1) {
    return BadInput("these go to more than one place, and --json has room for one result",
                    StrCat("install ", Commas(route.legs(0).components()), " by itself first"));
  }
  return InstallRoute(daemon, invocation, route);
}

constexpr std::array kInstallFlags = {
    kUnsealFlag,
    Flag{"--force", &Invocation::force, "Install system packages that do not seem to be needed"},
    Flag{"--join-groups", &Invocation::join_groups, "With system packages: join render and video"}};

}  // namespace

StatusOr<int> InstallRoute(Daemon& daemon, const Invocation& invocation, const v1::Route& route) {
  for (const v1::InstallPart& leg : route.legs()) {
    ASSIGN_OR_RETURN(const int status, (leg.system() ? InstallInSystem(daemon, invocation, leg)
                                                     : InstallInStack(daemon, invocation, leg)));
    if (status != 0) return status;
  }
  return 0;
}

const Command kInstall = {
    .name = "install",
    .summary = "Install components, as a new generation of a stack",
    .details = R"(It picks the ROCm build that has kernels for your GPUs, shows the plan, and
asks. The new generation becomes active only if its checks pass. Until then, and
after any failure, the stack stays as it was. Some components have a stack of
their own, and some are the system's packages, which no rollback covers.

Examples:
  mlstack install pytorch
  mlstack install training
  mlstack install pytorch triton --channel stable --stack old -y
  mlstack install pytorch --target gfx942 --dry-run)",
    .options = kStack | kSource | kConfirm | kJson | kVerbose,
    .flags = kInstallFlags,
    .arguments = {.name = "COMPONENT",
                  .help = "Or a set: see `mlstack list`",
                  .least = 1,
                  .most = kMany},
    .run = Install};

}  // namespace mlstack::cli
