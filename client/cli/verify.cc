#include "client/cli/job_view.h"
#include "client/render/plan_text.h"

namespace mlstack::cli {
namespace {

StatusOr<int> Verify(Daemon& daemon, const Invocation& invocation) {
  if (invocation.build) return kRepair.run(daemon, invocation);
  v1::VerifyRequest request;
  request.set_hash_files(invocation.full || invocation.enhanced);
  request.set_find_strays(invocation.enhanced);
  request.set_stack(invocation.stack);
  request.mutable_components()->Assign(invocation.arguments.begin(), invocation.arguments.end());
  JobView view(daemon, invocation);
  const Daemon::OnEvent show = view.Listener();
  ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, [&](const v1::JobEvent& event) {
    if (!event.has_check()) return show(event);
    if (!invocation.json) Print(StrCat(event.check().component(), ": ", CheckText(event.check())));
  }));
  const int status = view.Conclude(result);
  // Without ROCm, the CPU is all that there will ever be to test on.
  const bool could_not_tell =
      result.generation().recipe().has_rocm() &&
      std::ranges::count(result.checks(), v1::OUTCOME_UNVERIFIED, &v1::CheckResult::outcome) > 0;
  return status == 0 && could_not_tell ? 2 : status;
}

constexpr std::array kVerifyFlags = {
    Flag{"--full", &Invocation::full, "Also hash every installed file"},
    Flag{"--enhanced", &Invocation::enhanced,
         "The same, and look for files that nothing installed"},
    Flag{"--build", &Invocation::build, "The same, and rebuild what is damaged, as `repair` does"}};

}  // namespace

const Command kVerify = {
    .name = "verify",
    .summary = "Run the checks of the active generation again",
    .details = R"(Use it after a change of kernel, driver or GPU. The exit status is 0 if the
checks pass, 1 if one fails, and 2 if a ROCm stack could not be verified, as
when its GPU is not in this machine.

Example:
  mlstack verify pytorch)",
    .options = kStack | kJson | kVerbose,
    .flags = kVerifyFlags,
    .arguments = {.name = "COMPONENT", .help = "Default: all that are installed", .most = kMany},
    .run = Verify};

}  // namespace mlstack::cli
