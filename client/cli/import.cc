#include "client/bundle/bundle.h"
#include "client/cli/job_view.h"

namespace mlstack::cli {
namespace {

StatusOr<int> RunImport(Daemon& daemon, const Invocation& invocation) {
  const auto send = [&](Parts parts) {
    return daemon.Upload(
        [&](const TakePiece& take) { return ReadImport(invocation.arguments[0], parts, take); });
  };
  RETURN_IF_ERROR(send(Parts::kManifest));
  v1::ImportRequest request;
  request.set_stack(invocation.stack);
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  request.set_dry_run(true);
  // The manifest is judged before gigabytes of wheels are sent.
  JobView view(daemon, invocation);
  ASSIGN_OR_RETURN(const v1::JobResult planned, daemon.Run(request, view.Listener()));
  if (invocation.dry_run || planned.has_error() || !planned.has_plan())
    return view.Conclude(planned);
  RETURN_IF_ERROR(AskToGoAhead(invocation));
  RETURN_IF_ERROR(send(Parts::kWheels));
  request.set_dry_run(false);
  request.set_plan_digest(planned.plan().digest());
  ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, view.Listener()));
  return view.Conclude(result);
}

constexpr std::array kImportFlags = {Flag{
    "--target", &Invocation::targets, "Take it for this GPU, whatever is in this machine", "gfxN"}};

}  // namespace

const Command kImport = {
    .name = "import",
    .summary = "Make a stack what a lock or a bundle says",
    .details = R"(The GPUs, the Python and glibc are checked first, and every file's hash after.
The result is a generation like any other: checked, and with the old one to roll
back to.

Example:
  mlstack import stack.tar -y)",
    .options = kStack | kConfirm | kJson | kVerbose | kPaths,
    .flags = kImportFlags,
    .arguments = {.name = "FILE", .help = "What `mlstack export` wrote", .least = 1, .most = 1},
    .run = RunImport};

}  // namespace mlstack::cli
