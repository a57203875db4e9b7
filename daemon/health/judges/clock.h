#pragma once

#include <cstdint>
#include <string>

#include "mlstack/internal/stored.pb.h"

// The wall clock can be wrong, or be set at any moment. So nothing is erased by it: ages are
// counted on the kernel's uptime. Only the time between two boots is taken from the wall clock,
// and what follows from that can be undone.

namespace mlstack::health {

// Seconds since the boot, sleep included.
int64_t Uptime();

// What two readings of the clocks say of the time between them.
struct Passage {
  // The seconds that are known to have passed.
  int64_t elapsed = 0;
  // How far the wall clock was set, within one boot.
  int64_t jump = 0;
  // An unknown time has passed besides.
  bool rebooted = false;
  // The earliest that it can be now, of all that the wall clock has said in this boot.
  int64_t earliest_now = 0;
};

Passage Advance(stored::Clock& clock, const std::string& boot_id, int64_t time, int64_t uptime);

}  // namespace mlstack::health
