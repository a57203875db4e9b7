#include "daemon/base/config/check_ids.h"
#include "daemon/health/judges/judges.h"

namespace mlstack::health {
namespace {

constexpr char kReseatBridge[] = "reseat the bridge between the GPUs, or have the board serviced";

// Returns the problem with the links, if there is one.
std::optional<v1::HealthCheck> JudgeXgmiLinks(const JudgeInputs& inputs, const XgmiLinks& links) {
  const std::string next_step = StrCat("reboot; if they stay down, ", kReseatBridge);
  stored::GpuRecord& record = inputs.fault_log.record();
  // A link that failed may also come back as disabled, so earlier counts matter too.
  const uint32_t most_seen = std::max(record.xgmi_links_up(), links.up);
  record.set_xgmi_links_up(most_seen);
  const uint32_t expected = std::max(most_seen, links.up + links.down);
  if (links.up == expected) return std::nullopt;
  if (most_seen > 0) {
    return MakeCheck(base::check::kXgmi, v1::VERDICT_FAIL,
                     StrCat("only ", links.up, " of ", expected, " XGMI links are up"), next_step);
  }
  // Older drivers report every link as down to a virtual machine, whatever its state. The catalog
  // may not know that a card is a virtual function, so this alone does not fail any card.
  if (IsVirtualFunction(inputs.gpu)) return std::nullopt;
  return MakeCheck(base::check::kXgmi, v1::VERDICT_WARN,
                   StrCat("none of its ", expected, " XGMI links is reported as up"), next_step);
}

}  // namespace

// The driver's xgmi_error file is left alone: a read clears it, for every other tool too.
v1::HealthCheck JudgeXgmi(const JudgeInputs& inputs) {
  const auto* block = Find(inputs.sensors.ras.blocks, kXgmiBlock);
  Strings evidence;
  if (block != nullptr && *block) {
    CountErrors(inputs.fault_log, "xgmi/uncorrectable", (*block)->uncorrectable,
                "uncorrectable XGMI error", "",
                MakeCheck(base::check::kXgmi, v1::VERDICT_FAIL, "", kReseatBridge));
    CountErrors(inputs.fault_log, "xgmi/correctable", (*block)->correctable, "corrected XGMI error",
                "",
                MakeCheck(base::check::kXgmi, v1::VERDICT_WARN, "",
                          StrCat("if it goes on, ", kReseatBridge)));
    evidence.emplace_back("no new link errors");
  }
  const base::Reading<GpuMetrics>& table = inputs.sensors.metrics;
  if (const auto links = table.value ? table.value->xgmi_links : std::nullopt) {
    if (auto problem = JudgeXgmiLinks(inputs, *links)) return *std::move(problem);
    if (links->up > 0) evidence.push_back(Counted(links->up, "link") + " up");
  } else if (table.unreadable() && inputs.fault_log.record().xgmi_links_up() > 0) {
    // A pass would end the fault of a link that is still down.
    return Unreadable(base::check::kXgmi, "the state of the XGMI links");
  }
  if (block != nullptr && !*block) return Unreadable(base::check::kXgmi, "the XGMI error count");
  if (evidence.empty()) {
    return MakeCheck(base::check::kXgmi, v1::VERDICT_UNSUPPORTED,
                     "this card has no XGMI error counters");
  }
  return MakeCheck(base::check::kXgmi, v1::VERDICT_PASS, Commas(evidence));
}

}  // namespace mlstack::health
