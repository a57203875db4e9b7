#include "client/cli/job_view.h"
#include "common/base/process.h"

namespace mlstack::cli {
namespace {

class InstallCommand final : public Command {
  const std::string& stack_ = StackOption();
  const std::string& channel_ = ChannelOption();
  const Strings& targets_ = TargetOption();
  const std::string& python_ = Text("--python", "The stack's Python from now on, or `auto`", "3.N");
  const Strings& packages_ =
      Text<Strings>("--package", "A package that is no component; may be repeated", "SPEC");
  const JobOptions& job_ = JobFlags({.confirm = true, .verbose = true});
  const bool& unseal_ = UnsealFlag();
  const bool& force_ = Flag("--force", "Install system packages that do not seem to be needed");
  const bool& join_groups_ = Flag("--join-groups", "With system packages: join render and video");
  const Strings& components_ = Positional("COMPONENT", "A component or a set: see `mlstack list`",
                                          Count::kAny, ArgumentKind::kComponentOrSet);

  StatusOr<int> Run(Daemon& daemon) override {
    if (components_.empty() && packages_.empty() && python_.empty())
      return BadInput("install needs a COMPONENT", "see `mlstack install --help`");
    auto request = ForStack<v1::RouteRequest>(stack_);
    request.set_python(python_);
    Assign(request.mutable_packages(), packages_);
    Assign(request.mutable_components(), components_);
    Assign(request.mutable_targets(), targets_);
    ASSIGN_OR_RETURN(*request.mutable_channel(), ChannelAskedFor());
    const flows::InstallOptions options{.start = StartFor(job_),
                                        .unseal = WantsUnseal(unseal_),
                                        .force = force_,
                                        .join_groups = join_groups_};
    ASSIGN_OR_RETURN(const auto flow, flows::JobFlow::Install(daemon, request, options));
    for (const std::string& notice : flow.notices()) SayNotice(notice);
    if (flow.parts() == 0)
      return Failure("nothing of that can be installed here", "see `mlstack list`");
    if (job_.json && flow.parts() > 1) {
      return BadInput(
          "these go to more than one place, and --json has room for one result",
          StrCat("install ", Commas(flow.job().part->components()), " by itself first"));
    }
    return RunFlow(daemon, job_, flow);
  }

  // INSTALL_ROCM_PRESEEDED_CHOICE picks a channel by its place in Rusty Stack's menu.
  StatusOr<std::string> ChannelAskedFor() const {
    const std::map<std::string, std::string> menu = {
        {"1", "legacy"}, {"2", "stable"}, {"3", "latest"}};
    const auto choice = GetVariable("INSTALL_ROCM_PRESEEDED_CHOICE");
    const bool installs_rocm = std::ranges::any_of(components_, [](const std::string& name) {
      return Folded(name).starts_with("rocm") || Folded(name).starts_with("amdgpu");
    });
    if (!choice || !installs_rocm || !channel_.empty()) return channel_;
    if (const std::string* channel = Find(menu, Folded(*choice))) return *channel;
    return BadInput(StrCat("INSTALL_ROCM_PRESEEDED_CHOICE is `", *choice, "`"),
                    "set it to 1 (legacy), 2 (stable) or 3 (latest), or give --channel");
  }
};

}  // namespace

extern const CommandSpec kInstall = {
    .name = "install",
    .summary = "Install components, as a new generation of a stack",
    .details = R"(It picks the ROCm build that has kernels for your GPUs, shows the plan, and
asks. The new generation becomes active only if its checks pass. Until then, and
after any failure, the stack stays as it was. Some components have a stack of
their own, and some are the system's packages, which no rollback covers.

A component's name may end in a bound on its version. The stack remembers each
bound, its Python and its packages. 'pytorch==*' ends a bound.

Examples:
  mlstack install pytorch
  mlstack install pytorch==2.13 --python 3.12 --package transformers
  mlstack install training
  mlstack install pytorch triton --channel stable --stack old -y
  mlstack install pytorch --target gfx942 --dry-run)",
    .create = Create<InstallCommand>};

}  // namespace mlstack::cli
