// Reads a card's RAS (reliability, availability and serviceability) data from sysfs: ECC error
// counts, bad memory pages and fatal events.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/base/timed_reader.h"

namespace mlstack::health {

// Counts since the driver was loaded.
struct EccCounts {
  uint64_t uncorrectable = 0;
  uint64_t correctable = 0;
  // Uncorrectable errors whose data was marked as poison. They stay in this count even after a
  // program has read that data. Only some blocks report them.
  std::optional<uint64_t> deferred;
};

// The counts of ras/event_state.
struct RasEvents {
  uint64_t fatal_errors = 0;
  uint64_t poison_consumptions = 0;
};

struct BadPages {
  uint64_t retired = 0;
  uint64_t pending = 0;
  uint64_t failed = 0;
};

// The driver reserves 16 MiB for retired pages, and allows 16 pages for each 2 MiB of that.
inline constexpr uint64_t kUsualBadPageThreshold = 128;

// The error counters of a card that has RAS enabled.
struct Ras {
  // By hardware block, such as "umc". A block's counts are absent if they could not be read.
  std::map<std::string, std::optional<EccCounts>> blocks;
  base::Reading<BadPages> pages;
  // At how many retired pages the driver, by default, reports the card for replacement.
  uint64_t bad_page_threshold = kUsualBadPageThreshold;
  base::Reading<RasEvents> events;
  // The GPUs of an XGMI hive share one set of event counts.
  bool in_hive = false;
};

// The block of the links between GPUs.
inline constexpr char kXgmiBlock[] = "xgmi_wafl";

std::optional<EccCounts> ParseEccCounts(string_view text);
std::optional<BadPages> ParseBadPages(string_view text);
std::optional<RasEvents> ParseRasEvents(string_view text);

// Costly: the driver queries the card's firmware for each counter.
Ras ReadRas(base::TimedReader& reader, const std::string& device);

}  // namespace mlstack::health
