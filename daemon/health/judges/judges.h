#pragma once

#include "daemon/health/judges/fault_log.h"
#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// Each judges what a card's readings say now. What must outlast the readings goes into the fault
// log as a fault, and is no part of the result.

struct JudgeInputs {
  const v1::Gpu& gpu;
  const Sensors& sensors;
  FaultLog& fault_log;
};

v1::HealthCheck JudgeUncorrectable(const JudgeInputs& inputs);
v1::HealthCheck JudgeCorrectable(const JudgeInputs& inputs);
v1::HealthCheck JudgeBadPages(const JudgeInputs& inputs);
// Raises `problem` each time that a counter of errors grows. Its evidence is the count, `noun` and
// `place`. A failure is remembered as damage.
void CountErrors(FaultLog& fault_log, const std::string& counter, uint64_t value, string_view noun,
                 string_view place, v1::HealthCheck problem);

v1::HealthCheck JudgeXgmi(const JudgeInputs& inputs);

v1::HealthCheck JudgeTemperature(const JudgeInputs& inputs);
v1::HealthCheck JudgeThrottling(const JudgeInputs& inputs);

v1::HealthCheck JudgePresence(const JudgeInputs& inputs);
v1::HealthCheck JudgeLink(const JudgeInputs& inputs);
v1::HealthCheck JudgeLinkErrors(const JudgeInputs& inputs);

// An SR-IOV share of a card, as a virtual machine sees it. Its host keeps the links to itself.
inline bool IsVirtualFunction(const v1::Gpu& gpu) { return gpu.name().ends_with(" VF"); }

inline v1::HealthCheck Unreadable(const char* id, string_view what) {
  return MakeCheck(id, v1::VERDICT_UNKNOWN, StrCat(what, " cannot be read"),
                   "that is usual for a few seconds around a reset; if it lasts, see "
                   "`journalctl -k` and reboot");
}

}  // namespace mlstack::health
