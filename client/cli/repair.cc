#include "client/cli/job_view.h"

namespace mlstack::cli {

const Command kRepair = {
    .name = "repair",
    .summary = "Hash the stack's files, and build it again if any is damaged",
    .details =
        R"(The new generation has the same versions, and only damaged packages are fetched.
It also mends a stack whose Python the distro has replaced, and asks first if
that takes other versions.

Example:
  mlstack repair --dry-run)",
    .options = kStack | kConfirm | kJson | kVerbose,
    .run = [](Daemon& daemon, const Invocation& invocation) {
      v1::RepairRequest request;
      request.set_stack(invocation.stack);
      request.set_dry_run(invocation.dry_run);
      JobView view(daemon, invocation);
      return RunWithConsent(daemon, invocation, view, request);
    }};

}  // namespace mlstack::cli
