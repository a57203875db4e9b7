#include "daemon/health/judges/judge_compute.h"

#include "common/base/json.h"
#include "common/base/time.h"
#include "common/rocm/trials.h"
#include "daemon/base/config/check_ids.h"

namespace mlstack::health {
namespace {

struct Consequence {
  v1::Verdict verdict;
  stored::Lifetime lifetime;
};

// Returns nothing if the outcome says nothing about the card's health.
std::optional<Consequence> ConsequenceOf(v1::ProbeOutcome outcome) {
  switch (outcome) {
    case v1::PROBE_OUTCOME_WRONG_RESULT:
      return Consequence{v1::VERDICT_FAIL, stored::LIFETIME_DAMAGE};
    case v1::PROBE_OUTCOME_HANG:
      return Consequence{v1::VERDICT_FAIL, stored::LIFETIME_BOOT};
    case v1::PROBE_OUTCOME_CRASH:
    case v1::PROBE_OUTCOME_ERROR:
      return Consequence{v1::VERDICT_FAIL, stored::LIFETIME_USUAL};
    case v1::PROBE_OUTCOME_NO_DEVICE:
    case v1::PROBE_OUTCOME_TOO_SLOW:
    case v1::PROBE_OUTCOME_TOO_HOT:
      return Consequence{v1::VERDICT_WARN, stored::LIFETIME_USUAL};
    default:
      return std::nullopt;
  }
}

std::string FaultPrefix(uint32_t level) { return StrCat("diag/", level, "/"); }

}  // namespace

void RecordDiagnostic(const v1::Run& run, bool complete, const std::string& pci, int64_t time,
                      FaultLog& fault_log) {
  stored::GpuRecord& record = fault_log.record();
  bool tested = false;
  bool passed = complete;
  for (const v1::Trial& trial : run.trials()) {
    if (trial.device().pci() != pci) continue;
    tested = true;
    passed &= IsSound(trial);
    auto consequence = ConsequenceOf(trial.outcome());
    if (!consequence) continue;
    // Both cards have passed by themselves, and the fault may be the board's.
    if (trial.name() == "peer-copy") consequence = {v1::VERDICT_WARN, stored::LIFETIME_USUAL};
    const bool stays = consequence->lifetime == stored::LIFETIME_DAMAGE;
    record.clear_passed_level();
    fault_log.Raise(
        StrCat(FaultPrefix(run.level()),
               trial.name() == "peer-copy" ? "peer" : Word(trial.outcome())),
        MakeCheck(base::check::kCompute, consequence->verdict,
                  StrCat(OutcomeText(trial.outcome()), " in the ", trial.name(), " test; ",
                         trial.detail()),
                  StrCat(trial.next_step(), "; then run `mlstack ",
                         stays ? "health --clear" : StrCat("diag --level ", run.level()), "`")),
        consequence->lifetime);
  }
  if (!tested || !passed) return;
  record.set_passed_level(run.level());
  record.set_passed_time(time);

  // A card that has computed wrongly once may well pass the next time, so that fault stays.
  for (const auto* faults : {&record.faults(), &record.lapsed()}) {
    for (const std::string& id : SortedKeys(*faults)) {
      if (id.starts_with("diag/") && id < FaultPrefix(run.level() + 1) &&
          faults->at(id).lifetime() != stored::LIFETIME_DAMAGE) {
        fault_log.End(id, v1::HEALTH_EVENT_KIND_RECOVERED, StrCat("passed level ", run.level()));
      }
    }
  }
}

v1::HealthCheck JudgeCompute(const stored::GpuRecord& record) {
  if (record.passed_level() == 0)
    return MakeCheck(base::check::kCompute, v1::VERDICT_SKIPPED, "not tested: run `mlstack diag`");
  return MakeCheck(base::check::kCompute, v1::VERDICT_PASS,
                   StrCat("passed level ", record.passed_level(), " of `mlstack diag` at ",
                          Timestamp(record.passed_time())));
}

}  // namespace mlstack::health
