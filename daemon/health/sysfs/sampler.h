// Reads the sensors of all cards in parallel, with rate limits that spare the firmware and let idle
// cards fall asleep.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// Allows a burst, and then one use in each period.
class TokenBucket {
 public:
  using Clock = base::TimedReader::Clock;

  constexpr TokenBucket(Clock::duration period, int burst) : period_(period), burst_(burst) {}
  bool Take(Clock::time_point now);

 private:
  Clock::duration period_;
  int burst_;
  Clock::time_point full_at_;
};

// How long to leave a card alone after reading it, so that it can fall asleep. Each sensor read
// restarts the kernel's idle timer, which may run a quarter over.
std::chrono::milliseconds RestAfter(const Card& card, const Sensors& sensors);

// Not thread-safe.
class Sampler {
 public:
  explicit Sampler(std::chrono::milliseconds patience) : patience_(patience) {}

  // Gives each card that is awake its latest sensors, or else sets its `hung_on`.
  void AddTo(Inventory& inventory);

 private:
  struct Lane {
    std::string instance;
    std::shared_ptr<base::TimedReader> reader;
    // The readings that `reader` fills in. Their `time` stays 0 if the card has fallen asleep.
    std::shared_ptr<Sensors> next;
    std::shared_ptr<const Sensors> latest;
    // The file that hung last. Until a reader gets past it, nobody waits for this card.
    std::string hung_on;
    base::TimedReader::Clock::time_point rest_until;
    TokenBucket reads{std::chrono::seconds(1), 10};
    TokenBucket ras_reads{std::chrono::seconds(5), 10};
  };

  static void StartIfDue(const Card& card, Lane& lane);
  void Collect(base::TimedReader::Clock::time_point deadline, Lane& lane, Card& card,
               v1::Gpu& gpu) const;

  const std::chrono::milliseconds patience_;
  std::map<std::string, Lane> lanes_;
};

}  // namespace mlstack::health
