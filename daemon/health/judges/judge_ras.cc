#include <absl/strings/strip.h>

#include <cmath>

#include "daemon/base/config/check_ids.h"
#include "daemon/health/judges/judges.h"

namespace mlstack::health {
namespace {

constexpr char kNoEcc[] = "this card has no ECC counters, or they are turned off";
constexpr char kRebootThenReplace[] =
    "stop its work and reboot, then `mlstack health --clear`; if it happens again, replace the "
    "card";

// The ECC counts of every RAS block except XGMI's, which JudgeXgmi covers.
struct EccBlocks {
  explicit EccBlocks(const JudgeInputs& inputs) {
    const Ras& ras = inputs.sensors.ras;
    // The driver gives the same error for a failed query as for an unsupported one. So a block that
    // was there earlier counts as unreadable.
    for (const std::string& counter : SortedKeys(inputs.fault_log.record().counters())) {
      string_view name = counter;
      if (absl::ConsumePrefix(&name, "uncorrectable/") && !ras.blocks.empty() &&
          !ras.blocks.contains(std::string(name))) {
        unreadable.emplace_back(name);
      }
    }
    for (const auto& [name, counts] : ras.blocks) {
      if (name == kXgmiBlock) continue;
      if (counts) {
        readable.emplace(name, *counts);
      } else {
        unreadable.push_back(name);
      }
    }
  }

  // Returns a pass with `evidence` only if there are blocks and all were read.
  v1::HealthCheck Result(const char* id, string_view evidence) const {
    if (!unreadable.empty()) return Unreadable(id, StrCat("the ECC count of ", Commas(unreadable)));
    if (readable.empty()) return MakeCheck(id, v1::VERDICT_UNSUPPORTED, kNoEcc);
    return MakeCheck(id, v1::VERDICT_PASS, evidence);
  }

  std::map<std::string, EccCounts> readable;
  Strings unreadable;
};

// A program's read of poisoned data, and a fatal error, need not raise any block's uncorrectable
// count. A hive counts both for all its GPUs together.
void CountRasEvents(const JudgeInputs& inputs, const EccBlocks& blocks) {
  const Ras& ras = inputs.sensors.ras;
  // The reset that follows an event hides the counts that tell which GPU of a hive it was on.
  if (!ras.events.value || (ras.in_hive && !blocks.unreadable.empty())) return;
  const v1::HealthCheck damage =
      MakeCheck(base::check::kUncorrectable, v1::VERDICT_FAIL, "", kRebootThenReplace);

  const v1::HealthCheck in_hive =
      MakeCheck(base::check::kUncorrectable, v1::VERDICT_WARN, "",
                "restart the programs that used it; `journalctl -k` names the GPU at fault");

  constexpr char kConsumed[] = "poison consumed";
  const uint64_t consumptions = ras.events.value->poison_consumptions;
  const bool has_poison = std::ranges::any_of(
      blocks.readable, [](const auto& block) { return block.second.deferred > 0U; });
  if (!ras.in_hive || has_poison) {
    CountErrors(inputs.fault_log, kConsumed, consumptions, "read", " of corrupt (poisoned) memory",
                damage);
  } else if (inputs.fault_log.HasFailure(kConsumed)) {
    // A warning about the hive must not replace this GPU's own failure.
    inputs.fault_log.Increase(kConsumed, consumptions);
  } else {
    CountErrors(inputs.fault_log, kConsumed, consumptions, "read",
                " of corrupt (poisoned) memory in its XGMI hive", in_hive);
  }
  CountErrors(inputs.fault_log, "fatal errors", ras.events.value->fatal_errors,
              "fatal hardware error", ras.in_hive ? " in its XGMI hive" : "",
              ras.in_hive ? in_hive : damage);
}

}  // namespace

void CountErrors(FaultLog& fault_log, const std::string& counter, uint64_t value, string_view noun,
                 string_view place, v1::HealthCheck problem) {
  const uint64_t increase = fault_log.Increase(counter, value);
  if (increase == 0) return;
  problem.set_evidence(StrCat(Counted(fault_log.CountOf(counter) + increase, noun), place));
  const bool damage = problem.verdict() == v1::VERDICT_FAIL;
  fault_log.Raise(counter, problem, damage ? stored::LIFETIME_DAMAGE : stored::LIFETIME_USUAL,
                  increase);
}

v1::HealthCheck JudgeUncorrectable(const JudgeInputs& inputs) {
  const EccBlocks blocks(inputs);
  uint64_t total = 0;
  for (const auto& [name, counts] : blocks.readable) {
    const std::string place = name == "umc" ? " in memory (umc)" : StrCat(" in ", name);
    CountErrors(inputs.fault_log, "uncorrectable/" + name, counts.uncorrectable,
                "uncorrectable ECC error", place,
                MakeCheck(base::check::kUncorrectable, v1::VERDICT_FAIL, "", kRebootThenReplace));
    CountErrors(inputs.fault_log, "deferred/" + name, counts.deferred.value_or(0),
                "deferred ECC error", place,
                MakeCheck(base::check::kUncorrectable, v1::VERDICT_WARN, "",
                          "a program that reads the damaged data will be stopped; reboot when its "
                          "work allows"));
    total += counts.uncorrectable + counts.deferred.value_or(0);
  }
  CountRasEvents(inputs, blocks);
  if (inputs.sensors.ras.events.unreadable()) {
    return Unreadable(base::check::kUncorrectable, "the count of RAS events");
  }
  return blocks.Result(base::check::kUncorrectable,
                       total == 0
                           ? StrCat("none in ", Commas(SortedKeys(blocks.readable)))
                           : StrCat("none that is new; ", total, " since the driver was loaded"));
}

v1::HealthCheck JudgeCorrectable(const JudgeInputs& inputs) {
  const EccBlocks blocks(inputs);
  const uint32_t limit = inputs.fault_log.config().correctable_per_hour();
  uint64_t total = 0;
  FaultLog::Rate rate;
  for (const auto& [name, counts] : blocks.readable) {
    rate += inputs.fault_log.RateOf("correctable/" + name, counts.correctable,
                                    inputs.sensors.ras_time, kHour);
    total += counts.correctable;
  }
  const std::string evidence =
      StrCat(Counted(std::llround(rate.in_window), "corrected ECC error"), " seen within an hour; ",
             "the limit is ", limit, ", and there were ", total, " since the driver was loaded");
  if (rate.grew && rate.in_window > limit) {
    inputs.fault_log.Raise(
        "correctable",
        MakeCheck(base::check::kCorrectable, v1::VERDICT_WARN, evidence,
                  "results are still right; if it goes on, plan to replace the card"),
        stored::LIFETIME_USUAL);
  }
  return blocks.Result(base::check::kCorrectable, evidence);
}

v1::HealthCheck JudgeBadPages(const JudgeInputs& inputs) {
  const base::Reading<BadPages>& pages = inputs.sensors.ras.pages;
  const auto result = [](v1::Verdict verdict, string_view evidence, string_view next_step = {}) {
    return MakeCheck(base::check::kBadPages, verdict, evidence, next_step);
  };
  if (pages.unreadable()) return Unreadable(base::check::kBadPages, "the list of bad pages");
  if (!pages.value) return result(v1::VERDICT_UNSUPPORTED, "this card lists no bad pages");
  const HealthConfig& config = inputs.fault_log.config();
  const auto [retired, pending, failed] = *pages.value;
  const std::string summary = StrCat(Counted(retired, "memory page"), " retired");
  const uint64_t limit = config.retired_pages_fail() > 0 ? config.retired_pages_fail()
                                                         : inputs.sensors.ras.bad_page_threshold;
  if (failed > 0) {
    return result(v1::VERDICT_FAIL,
                  StrCat(Counted(failed, "bad page"), " could not be retired; ", summary),
                  "stop its work and reboot; if that does not retire them, replace the card");
  }
  // The driver counts a page against its threshold as soon as it is known to be bad.
  if (retired + pending >= limit) {
    return result(v1::VERDICT_FAIL,
                  StrCat(summary, pending > 0 ? StrCat(" and ", pending, " pending") : "",
                         "; the limit is ", limit),
                  "replace the card");
  }
  if (pending > 0) {
    return result(v1::VERDICT_WARN,
                  StrCat(Counted(pending, "bad page"), " waiting to be retired; ", summary),
                  "reboot when convenient, which retires them");
  }
  if (retired >= config.retired_pages_warn()) {
    return result(v1::VERDICT_WARN, StrCat(summary, "; it fails at ", limit),
                  "plan to replace the card");
  }
  return result(v1::VERDICT_PASS, StrCat(summary, ", none pending"));
}

}  // namespace mlstack::health
