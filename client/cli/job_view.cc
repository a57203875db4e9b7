#include "client/cli/job_view.h"

#include "client/doctor/report.h"
#include "client/render/plan_text.h"
#include "client/render/run_text.h"

namespace mlstack::cli {

void JobView::ShowPlan(const v1::Plan& plan) {
  if (std::exchange(digest_shown_, plan.digest()) == plan.digest()) return;
  // The plan is a dry run's data, and otherwise only tells what is about to happen.
  (invocation_.dry_run && !invocation_.json ? Print
                                            : Say)(StrCat(PlanText(plan), "\n\n", SizesText(plan)));
  for (const std::string& notice : plan.notices()) SayNotice(notice);
}

void JobView::Show(const v1::JobEvent& event) {
  if (event.has_progress()) return progress_.Show(event.progress());
  output_.Take(event);
  if (event.has_log() && !invocation_.verbose) return;
  progress_.Clear();
  if (event.has_step() && said_.insert(event.step()).second) Say(event.step());
  if (event.has_notice() && said_.insert(event.notice()).second) SayNotice(event.notice());
  if (event.has_log()) Say(StrCat("  | ", event.log()));
  if (event.has_plan()) ShowPlan(event.plan());
  if (event.has_trial()) {
    const std::string place = DeviceText(event.trial().device());
    const auto show = invocation_.json ? Say : Print;
    if (std::exchange(device_shown_, place) != place) show(place);
    show(TrialText(event.trial()));
  }
  if (event.has_check() && event.check().outcome() != v1::OUTCOME_FAIL) {
    Say(StrCat("  ", CheckText(event.check())));
  }
}

int JobView::Conclude(v1::JobResult result) const {
  const v1::Findings causes = output_.Explain(daemon_, result);
  *result.mutable_findings() = causes.findings();
  if (invocation_.on_result) invocation_.on_result(result);
  if (invocation_.json) {
    if (!invocation_.on_result) PrintJson(result);
  } else {
    if (!result.updates().items().empty()) Print(UpdatesText(result.updates()));
    if (!result.comparison().contrasts().empty()) Print(ComparisonText(result.comparison()));
    if (const std::string text = RunText(result.run()); !text.empty() && !result.has_comparison())
      Print(text);
    if (result.has_audit()) Print(AuditText(result.audit()));
    if (result.has_collection()) Print(CollectionText(result.collection(), invocation_.dry_run));
  }
  // An update may have landed in part.
  if (result.changed()) SayActive(result.generation());
  if (!result.has_error()) return 0;
  const Status error = FromProto(result.error());
  SayError(error);
  if (!causes.findings().empty())
    Say(StrCat("\nWhat may have caused this:\n", FindingsText(causes)));
  return ExitStatus(error);
}

void JobView::SayActive(const v1::Generation& active) {
  Say(ActiveText(active));
  const bool on_a_gpu = std::ranges::any_of(
      active.checks(), [](const v1::CheckResult& check) { return !check.gpus().empty(); });
  if (active.recipe().has_rocm() && !active.checks().empty() && !on_a_gpu) {
    SayNotice("this generation is not verified on a GPU");
  }
}

}  // namespace mlstack::cli
