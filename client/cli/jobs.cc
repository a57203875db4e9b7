#include "client/cli/job_view.h"
#include "common/base/json.h"

namespace mlstack::cli {
namespace {

StatusOr<uint64_t> JobNumber(const Invocation& invocation) {
  if (invocation.arguments.empty()) return 0;
  if (const uint64_t id = ParseUnsigned(invocation.arguments[0]).value_or(0)) return id;
  return BadInput(StrCat("`", invocation.arguments[0], "` is not the number of a job"),
                  "see `mlstack jobs`");
}

void ShowJobs(const v1::JobList& list) {
  Table rows = {{"JOB", "CREATED", "UID", "STACK", "STATE", "ACTION"}};
  for (const v1::JobSummary& job : list.jobs()) {
    rows.push_back({StrCat(job.id()), job.created(), StrCat(job.uid()), job.stack(),
                    Word(job.state()), job.action()});
  }
  Print(list.jobs().empty() ? "No job has run." : FormatTable(rows));
}

StatusOr<int> RunAttach(Daemon& daemon, const Invocation& invocation) {
  ASSIGN_OR_RETURN(const uint64_t id, JobNumber(invocation));
  v1::AttachRequest request;
  request.set_job(id);
  JobView view(daemon, invocation);
  const Daemon::OnEvent show = view.Listener();
  ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, [&](const v1::JobEvent& event) {
    if (!event.has_log()) return show(event);
    (invocation.json ? Say : Print)(event.log());
  }));
  const int status = view.Conclude(result);
  Say(StrCat("Job ", result.job().id(), " (", result.job().action(),
             "): ", Word(result.job().state())));
  return status;
}

StatusOr<int> RunCancel(Daemon& daemon, const Invocation& invocation) {
  ASSIGN_OR_RETURN(const uint64_t id, JobNumber(invocation));
  v1::CancelRequest request;
  request.set_job(id);
  return Report(daemon, invocation, request,
                [&](const v1::CancelReply&) { Say(StrCat("Job ", id, " is being cancelled.")); });
}

}  // namespace

const Command kJobs = {.name = "jobs",
                       .summary = "List the running, waiting and recent jobs",
                       .details = R"(Every change is a job. It goes on when its terminal closes.

Example:
  mlstack jobs --json | jq '.jobs[-1].state')",
                       .options = kStack | kJson,
                       .run = [](Daemon& daemon, const Invocation& invocation) {
                         return Report(daemon, invocation, v1::ListJobsRequest(), ShowJobs);
                       }};

const Command kAttach = {
    .name = "attach",
    .summary = "Follow a job, or show the log of one that has ended",
    .details = R"(The exit status is the job's. Ctrl-C only stops following it.

Example:
  mlstack attach 12)",
    .options = kJson,
    .arguments = {.name = "JOB", .help = "Default: the running job, else the last", .most = 1},
    .run = RunAttach};

const Command kCancel = {
    .name = "cancel",
    .summary = "Stop one of your jobs",
    .details = R"(The stack stays as it was. Root may cancel anyone's job.

Example:
  mlstack cancel 12)",
    .options = kJson,
    .arguments = {.name = "JOB", .help = "See `mlstack jobs`", .least = 1, .most = 1},
    .run = RunCancel};

}  // namespace mlstack::cli
