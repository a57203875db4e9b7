#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "daemon/health/judges/clock.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/internal/stored.pb.h"
#include "mlstack/v1/health.pb.h"

namespace mlstack::health {

inline constexpr int64_t kMinute = 60;
inline constexpr int64_t kHour = 60 * kMinute;
inline constexpr int64_t kDay = 24 * kHour;

// The key of the machine's own record among the GPUs' records. That record holds the clock, and
// the faults for which the kernel named no GPU.
inline constexpr char kMachineRecord[] = "";

struct Moment {
  int64_t time = 0;
  std::string boot_id;
};

struct TimedEvent {
  int64_t time = 0;
  v1::HealthEvent event;
};

// What a round of judging adds to the memory.
struct Changes {
  std::vector<TimedEvent> events;
  // Something changed that a crash must not lose.
  bool important = false;
};

// An evidence is a short clause, which serves as a reason, and then details after "; ".
v1::HealthCheck MakeCheck(string_view id, v1::Verdict verdict, string_view evidence,
                          string_view next_step = {});

// Keeps one GPU's record: its faults, its counters and the events that tell of them.
class FaultLog {
 public:
  FaultLog(const HealthConfig& config, const Moment& now, std::string pci,
           stored::GpuRecord& record, Changes& changes)
      : config_(config), now_(now), pci_(std::move(pci)), record_(record), changes_(changes) {}

  const HealthConfig& config() const { return config_; }
  stored::GpuRecord& record() { return record_; }

  // Remembers that `problem` happened, `count` more times.
  void Raise(const std::string& id, const v1::HealthCheck& problem, stored::Lifetime lifetime,
             uint64_t count = 1, const std::optional<Moment>& when = std::nullopt);
  // Remembers a warning or a failure for as long as the readings show it, so that it still stands
  // while the card sleeps. Returns what is left of `result` to show beside the faults.
  v1::HealthCheck Hold(const std::string& id, v1::HealthCheck result, stored::Lifetime lifetime);
  // For how many seconds every reading has met a condition.
  int64_t Lasted(const std::string& condition, bool met, int64_t read);
  // Whether the card has offered a reading in this boot, now included.
  bool WasOffered(const std::string& reading, bool now);
  uint64_t CountOf(const std::string& id) const;
  bool HasFailure(const std::string& id) const;
  void End(const std::string& id, v1::HealthEventKind kind, string_view why);
  // Comes first in each round.
  void Age(const Passage& passage);
  void EndExpired(const Passage& passage);
  // Ends every fault, and forgets how fast the counters grew.
  void Clear(string_view why);
  // Absent if time alone does not end it.
  std::optional<int64_t> Expiry(const stored::Fault& fault) const;

  // How much a counter that began at 0 has grown since it was last seen.
  uint64_t Increase(const std::string& counter, uint64_t value);
  struct Rate {
    bool grew = false;
    double in_window = 0;

    void operator+=(const Rate& other) {
      grew |= other.grew;
      in_window += other.in_window;
    }
  };
  // What a counter held when it was first seen is not growth.
  Rate RateOf(const std::string& counter, uint64_t value, int64_t read, int64_t window);

  // Logs when a problem that shows in the readings themselves begins and ends.
  void Follow(const v1::HealthCheck& result);
  void Note(v1::HealthEventKind kind, const v1::HealthCheck& about,
            std::optional<int64_t> time = std::nullopt);

 private:
  // Absent if time alone does not end it.
  std::optional<int64_t> Lifespan(const stored::Fault& fault) const;
  // A reading's time, unless the clock has been set since it was taken.
  int64_t Plausible(int64_t read) const;

  const HealthConfig& config_;
  const Moment& now_;
  const std::string pci_;
  stored::GpuRecord& record_;
  Changes& changes_;
};

}  // namespace mlstack::health
