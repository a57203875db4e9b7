#include "client/cli/job_view.h"
#include "client/cli/leases.h"

namespace mlstack::cli {
namespace {

StatusOr<int> RunGc(Daemon& daemon, const Invocation& invocation) {
  v1::CollectRequest request;
  request.set_stack(invocation.stack);
  request.set_dry_run(invocation.dry_run);
  if (invocation.keep) request.set_keep(*invocation.keep);
  if (invocation.keep_days) request.set_keep_days(*invocation.keep_days);
  RETURN_IF_ERROR(ReleaseDeletedVenvs(daemon, {.dry_run = invocation.dry_run}));
  return RunJob(daemon, invocation, request);
}

constexpr std::array kGcFlags = {
    Flag{"--keep", &Invocation::keep, "Keep this many of each stack's newest (default: 3)",
         "COUNT"},
    Flag{"--keep-days", &Invocation::keep_days, "Also keep those younger than this", "DAYS"}};

}  // namespace

const Command kGc = {
    .name = "gc",
    .summary = "Remove old generations, and the packages that only they used",
    .details =
        R"(It never removes an active generation, the one that a rollback goes to, one in
which a program runs, or one under a venv. It covers every stack unless --stack
names one.

Examples:
  mlstack gc --dry-run
  mlstack gc --keep 0)",
    .options = kStack | kConfirm | kJson,
    .flags = kGcFlags,
    .run = RunGc};

}  // namespace mlstack::cli
