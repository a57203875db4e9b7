#include "client/flows/job_flow.h"

namespace mlstack::flows {
namespace {

Job InstallJob(const v1::InstallPart& part, const v1::RouteRequest& asked,
               const InstallOptions& options) {
  const auto job_for = [&](auto request, Start start) {
    *request.mutable_components() = part.components();
    *request.mutable_targets() = asked.targets();
    request.set_channel(part.channel());
    Job job = JobFor(request, start);
    job.part = part;
    return job;
  };
  if (!part.system()) {
    auto request = ForStack<v1::InstallRequest>(part.stack());
    request.set_unseal(options.unseal);
    request.set_python(asked.python());
    *request.mutable_packages() = part.packages();
    return job_for(request, options.start);
  }
  v1::InstallSystemRequest request;
  request.set_force(options.force);
  // No rollback covers system packages, so their plan is always shown first.
  Job job = job_for(request, options.start == Start::kAtOnce ? Start::kPlanFirst : options.start);
  job.runs_without_plan = options.join_groups;
  return job;
}

}  // namespace

StatusOr<JobFlow> JobFlow::Install(Daemon& daemon, const v1::RouteRequest& request,
                                   const InstallOptions& options) {
  ASSIGN_OR_RETURN(const v1::Route route, daemon.Ask(request));
  JobFlow flow;
  flow.join_groups_ = options.join_groups;
  flow.notices_ = ToStrings(route.notices());
  for (const v1::InstallPart& part : route.legs())
    flow.jobs_.push_back(InstallJob(part, request, options));
  return flow;
}

bool JobFlow::planning() const {
  return job().start != Start::kAtOnce && std::holds_alternative<Consent::NotAsked>(consent_.plan);
}

JobFlow::Next JobFlow::Record(const v1::JobResult& result) {
  const bool may_apply = job().takes_consent && job().start != Start::kDryRun;
  if (result.has_error())
    return may_apply && Is(Reason::kNeedsConsent, FromProto(result.error())) ? Next::kAsk
                                                                             : Next::kEnd;
  if (may_apply && planning()) {
    if (result.has_plan() || !result.system().steps().empty()) return Next::kAsk;
    if (job().runs_without_plan && !result.has_updates()) {
      Agree(result, false);
      return Next::kRun;
    }
  }
  return current_ + 1 < jobs_.size() ? Next::kNextPart : Next::kEnd;
}

void JobFlow::Agree(const v1::JobResult& result, bool join_groups) {
  consent_ = Consent::To(result);
  consent_.join_groups = join_groups_ || join_groups;
}

void JobFlow::StartNextPart() {
  ++current_;
  consent_ = {};
  notices_.clear();
}

Strings JobFlow::GroupsToOffer(const v1::JobResult& result) const {
  return join_groups_ ? Strings() : ToStrings(result.system().groups());
}

}  // namespace mlstack::flows
