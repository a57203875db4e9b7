#include "client/flows/job_output.h"

#include "client/doctor/examination.h"
#include "client/explain/ranking.h"

namespace mlstack::flows {

void JobOutput::Take(const v1::JobEvent& event) {
  if (event.has_step()) lines_.clear();
  if (event.has_log()) lines_.push_back(event.log());
}

v1::Findings JobOutput::Explain(Daemon& daemon, const v1::JobResult& result) const {
  // A refusal has its own hint, and no output.
  if (!result.has_error() || Is(Reason::kCancelled, FromProto(result.error())) ||
      (lines_.empty() && result.checks().empty()))
    return {};
  // A worker has neither this user's variables nor this user's groups, so those are not examined.
  const auto exam = Examine(daemon, {.scope = Scope::kHardware});
  if (!exam.ok()) return {};
  const v1::Rules& rules = (*exam)->rules;
  Matcher log(rules);
  for (const std::string& line : lines_) log.Feed(line + "\n");
  log.Feed(result.error().message() + "\n");
  log.Finish();
  return RankCauses(rules, log, (*exam)->findings);
}

}  // namespace mlstack::flows
