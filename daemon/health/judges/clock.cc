#include "daemon/health/judges/clock.h"

#include <algorithm>
#include <ctime>

namespace mlstack::health {

int64_t Uptime() {
  timespec now{};
  (void)::clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec;
}

Passage Advance(stored::Clock& clock, const std::string& boot_id, int64_t time, int64_t uptime) {
  Passage passage{.rebooted =
                      clock.time() == 0 || clock.boot_id() != boot_id || uptime < clock.uptime()};
  if (passage.rebooted) {
    clock.set_boot_id(boot_id);
    clock.set_booted(time - uptime);
  } else {
    passage.elapsed = uptime - clock.uptime();
    passage.jump = time - clock.time() - passage.elapsed;
    clock.set_booted(std::min(clock.booted(), time - uptime));
  }
  clock.set_time(time);
  clock.set_uptime(uptime);
  clock.set_elapsed(clock.elapsed() + passage.elapsed);
  passage.earliest_now = clock.booted() + uptime;
  return passage;
}

}  // namespace mlstack::health
