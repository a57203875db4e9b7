// The health checks that judge a card's sensors and error counters. Each returns a verdict on the
// present readings; a problem that must outlast them is raised as a fault in the FaultLog instead.
#pragma once

#include "daemon/health/judges/fault_log.h"
#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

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

// Whether the GPU is an SR-IOV share of a card in a virtual machine, which cannot see the card's
// links.
inline bool IsVirtualFunction(const v1::Gpu& gpu) { return gpu.name().ends_with(" VF"); }

inline v1::HealthCheck Unreadable(const char* id, string_view what) {
  return MakeCheck(id, v1::VERDICT_UNKNOWN, StrCat(what, " cannot be read"),
                   "that is usual for a few seconds around a reset; if it lasts, see "
                   "`journalctl -k` and reboot");
}

}  // namespace mlstack::health
