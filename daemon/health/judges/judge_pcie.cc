#include <cmath>

#include "daemon/base/config/check_ids.h"
#include "daemon/health/judges/judges.h"

namespace mlstack::health {
namespace {

constexpr char kReseatCard[] = "reseat the card, and any riser or cable";

std::string LinkText(const Link& link) {
  return StrCat(link.width ? StrCat("x", *link.width) : "", link.width && link.gts ? " at " : "",
                link.gts ? StrCat(*link.gts, " GT/s") : "");
}

template <typename T>
std::optional<T> BothCanDo(const std::optional<T>& card, const std::optional<T>& slot) {
  return card && slot ? std::optional(std::min(*card, *slot)) : card;
}

// Whether the link runs below what both ends can do. A slot that states no limit may be a
// generation older or half as wide, so then only less than a third of the card's limit counts.
template <typename T>
bool IsShort(const std::optional<T>& current, const std::optional<T>& card,
             const std::optional<T>& slot) {
  return current && card && (slot ? *current < std::min(*card, *slot) : *current * 3 < *card);
}

// Errors that the link recovers from by itself count only when they come often.
std::string CountRetries(const JudgeInputs& inputs, const std::string& counter,
                         const AerTotals& totals, string_view noun, double limit) {
  FaultLog::Rate rate;
  for (const auto& [reporter, total] : totals) {
    rate += inputs.fault_log.RateOf(StrCat(counter, "/", reporter), *total, inputs.sensors.time,
                                    kMinute);
  }
  std::string evidence = StrCat(Counted(std::llround(rate.in_window), noun), " within a minute");
  if (rate.grew && rate.in_window > limit) {
    inputs.fault_log.Raise(
        counter,
        MakeCheck(base::check::kLinkErrors, v1::VERDICT_WARN,
                  StrCat(evidence, "; the limit is ", std::llround(limit)), kReseatCard),
        stored::LIFETIME_USUAL);
  }
  return evidence;
}

// Sums the growth device by device, since each one's count can restart separately.
uint64_t IncreaseOf(FaultLog& fault_log, const std::string& counter, const AerTotals& totals) {
  uint64_t increase = 0;
  for (const auto& [reporter, total] : totals)
    increase += fault_log.Increase(StrCat(counter, "/", reporter), *total);
  return increase;
}

// Longer than a reset, and than the false load that a Navi card shows after it wakes.
constexpr int64_t kSettledSeconds = 20;

}  // namespace

// Without hot-plug, the kernel keeps listing a card that has dropped off the bus.
v1::HealthCheck JudgePresence(const JudgeInputs& inputs) {
  const bool silent = inputs.sensors.pcie.all_ones;
  const bool settled =
      inputs.fault_log.Lasted("silent", silent, inputs.sensors.time) >= kSettledSeconds;
  if (!silent) return MakeCheck(base::check::kPresence, v1::VERDICT_PASS, "on the PCI bus");
  return MakeCheck(base::check::kPresence, settled ? v1::VERDICT_FAIL : v1::VERDICT_UNKNOWN,
                   "it does not answer on the PCI bus",
                   "power the machine off and on, and check the card's cables and seating");
}

v1::HealthCheck JudgeLink(const JudgeInputs& inputs) {
  constexpr char kFault[] = "link";
  const Pcie& pcie = inputs.sensors.pcie;
  const auto result = [](v1::Verdict verdict, string_view evidence) {
    return MakeCheck(base::check::kLink, verdict, evidence);
  };
  if (inputs.gpu.integrated())
    return result(v1::VERDICT_UNSUPPORTED, "it is part of the processor");
  if (!pcie.current.width) {
    return pcie.current_offered && pcie.card.width && !IsVirtualFunction(inputs.gpu)
               ? Unreadable(base::check::kLink, "the width of its PCIe link")
               : result(v1::VERDICT_UNSUPPORTED, "this card does not describe its link");
  }
  const std::string current = LinkText(pcie.current);
  if (!pcie.card.width) {
    return result(v1::VERDICT_UNSUPPORTED, StrCat(current, ", with no maximum to compare it with"));
  }
  const Link best{.width = BothCanDo(pcie.card.width, pcie.slot.width),
                  .gts = BothCanDo(pcie.card.gts, pcie.slot.gts)};
  const bool is_short = IsShort(pcie.current.width, pcie.card.width, pcie.slot.width) ||
                        IsShort(pcie.current.gts, pcie.card.gts, pcie.slot.gts);
  const bool loaded =
      inputs.sensors.busy_percent.value_or(0) >= inputs.fault_log.config().link_load_percent();
  const int64_t lasted =
      inputs.fault_log.Lasted("short link", is_short && loaded, inputs.sensors.time);
  if (!is_short) {
    const std::string card = LinkText(pcie.card);
    return inputs.fault_log.Hold(
        kFault,
        result(v1::VERDICT_PASS,
               card == current ? current : StrCat(current, "; the card can do ", card)),
        stored::LIFETIME_USUAL);
  }
  if (!loaded) {
    return result(v1::VERDICT_SKIPPED, StrCat(current, " while idle, which may be to save power"));
  }
  v1::HealthCheck warning =
      MakeCheck(base::check::kLink, v1::VERDICT_WARN,
                StrCat("PCIe link at ", current, " under load; it should reach ", LinkText(best)),
                StrCat(kReseatCard, "; check the slot's settings in the firmware"));
  return lasted < kSettledSeconds ? warning
                                  : inputs.fault_log.Hold(kFault, warning, stored::LIFETIME_USUAL);
}

v1::HealthCheck JudgeLinkErrors(const JudgeInputs& inputs) {
  constexpr double kThirdGeneration = 8;
  const Pcie& pcie = inputs.sensors.pcie;
  const HealthConfig& config = inputs.fault_log.config();
  Strings evidence;
  Strings unreadable;
  if (pcie.replays.unreadable()) unreadable.emplace_back("replay");
  if (pcie.replays.value) {
    const double scale = std::max(1.0, pcie.current.gts.value_or(0) / kThirdGeneration);
    evidence.push_back(CountRetries(inputs, "replays", {{"gpu", pcie.replays.value}}, "PCIe replay",
                                    config.replays_per_minute() * scale));
  }
  for (const auto& [kind, totals] : pcie.aer) {
    const std::string counter = "aer/" + kind;
    if (!SumOf(totals)) {
      unreadable.push_back(kind);
    } else if (kind == "correctable") {
      evidence.push_back(CountRetries(inputs, counter, totals, "corrected PCIe error",
                                      config.aer_correctable_per_minute()));
    } else if (const uint64_t increase = IncreaseOf(inputs.fault_log, counter, totals)) {
      const uint64_t count = inputs.fault_log.CountOf(counter) + increase;
      inputs.fault_log.Raise(
          counter,
          MakeCheck(base::check::kLinkErrors, kind == "fatal" ? v1::VERDICT_FAIL : v1::VERDICT_WARN,
                    Counted(count, StrCat(kind, " PCIe error")),
                    StrCat("see `journalctl -k -g AER`; ", kReseatCard)),
          stored::LIFETIME_USUAL, increase);
    } else {
      evidence.push_back(StrCat("no new ", kind, " error"));
    }
  }
  if (!unreadable.empty()) {
    return Unreadable(base::check::kLinkErrors, StrCat("the PCIe ", Commas(unreadable), " count"));
  }
  if (!pcie.replays.offered && pcie.aer.empty()) {
    return MakeCheck(base::check::kLinkErrors, v1::VERDICT_UNSUPPORTED,
                     "this card has no replay or AER counters");
  }
  return MakeCheck(base::check::kLinkErrors, v1::VERDICT_PASS, Commas(evidence));
}

}  // namespace mlstack::health
