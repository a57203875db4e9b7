// Measures the age of faults on the kernel's uptime, because the wall clock can be wrong or be set
// at any moment. Only the time between two boots comes from the wall clock, and an expiry that
// rests on it can be undone.
#pragma once

#include <cstdint>
#include <string>

#include "mlstack/internal/stored.pb.h"

namespace mlstack::health {

// Seconds since the boot, sleep included.
int64_t Uptime();

// The time between two readings of the uptime and the wall clock.
struct Passage {
  // The seconds that are known to have passed.
  int64_t elapsed = 0;
  // The seconds by which the wall clock was set forward (negative: back) within one boot.
  int64_t jump = 0;
  // The machine rebooted, so an unknown time has passed as well.
  bool rebooted = false;
  // The earliest present time that any reading of the wall clock in this boot implies.
  int64_t earliest_now = 0;
};

Passage Advance(stored::Clock& clock, const std::string& boot_id, int64_t time, int64_t uptime);

}  // namespace mlstack::health
