#include "client/cli/job_view.h"

namespace mlstack::cli {
namespace {

StatusOr<int> UpdateOne(Daemon& daemon, const Invocation& invocation) {
  v1::UpdateRequest request;
  request.set_scan_only(invocation.scan_only);
  request.set_all_safe(invocation.all_safe);
  request.set_include_experimental(invocation.include_experimental);
  request.set_unseal(WantsUnseal(invocation));
  request.set_bench(invocation.bench);
  if (invocation.max_slowdown) request.set_max_slowdown_percent(*invocation.max_slowdown);
  request.set_channel(invocation.channel);
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  return RunChange(daemon, invocation, request, !invocation.all_safe && !invocation.scan_only);
}

StatusOr<int> RunUpdate(Daemon& daemon, const Invocation& invocation) {
  if (!invocation.all_stacks) return UpdateOne(daemon, invocation);
  if (!invocation.stack.empty() || !invocation.arguments.empty() || invocation.json) {
    return BadInput("--all-stacks takes no --stack, --json or component",
                    "see `mlstack update --help`");
  }
  ASSIGN_OR_RETURN(const v1::DaemonStatus status, daemon.Ask(v1::GetStatusRequest()));
  int worst = 0;
  for (const v1::Generation& active : status.stacks()) {
    Invocation one = invocation;
    one.stack = active.stack();
    Print(StrCat("Stack ", one.stack));
    ASSIGN_OR_RETURN(const int exit_status, UpdateOne(daemon, one));
    worst = std::max(worst, exit_status);
  }
  return worst;
}

constexpr std::array kUpdateFlags = {
    Flag{"--scan-only", &Invocation::scan_only, "Only list what is newer"},
    Flag{"--all-safe", &Invocation::all_safe,
         "Apply the safe updates, and any named, without asking"},
    Flag{"--include-experimental", &Invocation::include_experimental,
         "Update experimental components too"},
    Flag{"--bench", &Invocation::bench, "Benchmark before and after, and refuse what is slower"},
    Flag{"--max-slowdown", &Invocation::max_slowdown, "The same, with this limit (default: 10)",
         "PERCENT"},
    kUnsealFlag,
    Flag{"--all-stacks", &Invocation::all_stacks, "Do it for each stack in turn"}};

}  // namespace

const Command kUpdate = {
    .name = "update",
    .summary = "Move components to newer versions, as one checked generation",
    .details = R"(torch, Triton and ROCm move only when you name their component or give --unseal.
A component whose update fails keeps its version, and holds back only what
depends on it; the exit status is then 1.

Examples:
  mlstack update --scan-only
  mlstack update --all-safe
  mlstack update pytorch)",
    .options = kStack | kSource | kConfirm | kJson | kVerbose,
    .flags = kUpdateFlags,
    .arguments = {.name = "COMPONENT", .help = "Default: all that are installed", .most = kMany},
    .run = RunUpdate};

}  // namespace mlstack::cli
