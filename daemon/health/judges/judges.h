#pragma once

#include "daemon/health/judges/logbook.h"
#include "daemon/health/sysfs/inventory.h"

namespace mlstack {

// Each judges what a card's readings say now. What must outlast the readings goes into the logbook
// as a fault, and is no part of the result.

struct Exam {
  const v1::Gpu& gpu;
  const Sensors& sensors;
  Logbook& book;
};

v1::HealthCheck JudgeUncorrectable(const Exam& exam);
v1::HealthCheck JudgeCorrectable(const Exam& exam);
v1::HealthCheck JudgeBadPages(const Exam& exam);
// Raises `problem` each time that a counter of errors grows. Its evidence is the count, `noun` and
// `place`. A failure is remembered as damage.
void CountErrors(Logbook& book, const std::string& counter, uint64_t value, string_view noun,
                 string_view place, v1::HealthCheck problem);

v1::HealthCheck JudgeXgmi(const Exam& exam);

v1::HealthCheck JudgeTemperature(const Exam& exam);
v1::HealthCheck JudgeThrottling(const Exam& exam);

v1::HealthCheck JudgePresence(const Exam& exam);
v1::HealthCheck JudgeLink(const Exam& exam);
v1::HealthCheck JudgeLinkErrors(const Exam& exam);

// An SR-IOV share of a card, as a virtual machine sees it. Its host keeps the links to itself.
inline bool IsVirtualFunction(const v1::Gpu& gpu) { return gpu.name().ends_with(" VF"); }

inline v1::HealthCheck Unreadable(const char* id, string_view what) {
  return MakeCheck(id, v1::VERDICT_UNKNOWN, StrCat(what, " cannot be read"),
                   "that is usual for a few seconds around a reset; if it lasts, see "
                   "`journalctl -k` and reboot");
}

}  // namespace mlstack
