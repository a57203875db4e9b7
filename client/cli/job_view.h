#pragma once

#include <set>

#include "client/cli/command.h"
#include "client/cli/job_output.h"
#include "client/flows/consent.h"
#include "client/render/change_text.h"
#include "client/render/progress.h"

namespace mlstack::cli {

// Shows a job's events as they come.
class JobView {
 public:
  JobView(Daemon& daemon, const Invocation& invocation)
      : daemon_(daemon), invocation_(invocation) {}

  Daemon::OnEvent Listener() {
    return [this](const v1::JobEvent& event) { Show(event); };
  }

  // Shows how the job ended, with the likely cause of a failure, and gives the exit status.
  int Conclude(v1::JobResult result) const;

 private:
  void Show(const v1::JobEvent& event);
  static void SayActive(const v1::Generation& active);
  void ShowPlan(const v1::Plan& plan);

  Daemon& daemon_;
  const Invocation& invocation_;
  JobOutput output_;
  ProgressView progress_;
  // What the dry run showed is not shown again when its plan is applied.
  std::string digest_shown_;
  std::set<std::string> said_;
  std::string device_shown_;
};

// Runs a job that asks nothing.
template <typename Request>
StatusOr<int> RunJob(Daemon& daemon, const Invocation& invocation, const Request& request) {
  JobView view(daemon, invocation);
  ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, view.Listener()));
  return view.Conclude(result);
}

// Runs a job, and asks about each further plan at which it stops.
template <typename Request>
StatusOr<int> RunWithConsent(Daemon& daemon, const Invocation& invocation, JobView& view,
                             Request request) {
  while (true) {
    ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, view.Listener()));
    if (!NeedsConsent(result)) return view.Conclude(result);
    RETURN_IF_ERROR(AskToGoAhead(invocation));
    Consent::To(result).AddTo(request);
  }
}

// Runs an install, an update or a removal. Unless told not to, it first shows the plan and asks;
// the daemon then applies that plan or none.
template <typename Request>
StatusOr<int> RunChange(Daemon& daemon, const Invocation& invocation, Request request,
                        bool asks_first = true) {
  request.set_stack(invocation.stack);
  request.mutable_components()->Assign(invocation.arguments.begin(), invocation.arguments.end());
  JobView view(daemon, invocation);
  if (invocation.dry_run || (asks_first && !invocation.yes)) {
    request.set_dry_run(true);
    ASSIGN_OR_RETURN(const v1::JobResult planned, daemon.Run(request, view.Listener()));
    if (invocation.dry_run || planned.has_error()) return view.Conclude(planned);
    if (planned.has_updates() && !planned.has_plan()) return view.Conclude(planned);
    if (planned.has_updates()) Say(StrCat("\n", UpdatesText(planned.updates())));
    if (planned.has_plan()) RETURN_IF_ERROR(AskToGoAhead(invocation));
    Consent::To(planned).AddTo(request);
  }
  return RunWithConsent(daemon, invocation, view, std::move(request));
}

}  // namespace mlstack::cli
