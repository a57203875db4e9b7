// Reads the width, speed and error counters of a card's PCIe link from sysfs.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/base/timed_reader.h"

namespace mlstack::health {

struct Link {
  std::optional<uint64_t> width;
  std::optional<double> gts;
};

// Error totals by the device that counts them: "gpu", "card" or "slot". A total is absent if it
// cannot be read.
using AerTotals = std::map<std::string, std::optional<uint64_t>>;
std::optional<uint64_t> SumOf(const AerTotals& totals);

// The link between the card and its slot.
struct Pcie {
  Link current;
  bool current_offered = false;
  // The GPU's registers read as all ones, as they do when nothing answers on the bus.
  bool all_ones = false;
  // The most that each end can do.
  Link card;
  Link slot;
  base::Reading<uint64_t> replays;
  // The kernel's AER totals since boot, by "correctable", "nonfatal" and "fatal", over the GPU and
  // both ends of that link.
  std::map<std::string, AerTotals> aer;
};

// "16.0 GT/s PCIe" is 16. "Unknown" is absent.
std::optional<double> ParseLinkSpeed(string_view text);
// Returns the count in the TOTAL_ERR_ row of an aer_dev_ file.
std::optional<uint64_t> ParseAerTotal(string_view text);

// Wakes a sleeping card.
Pcie ReadPcie(base::TimedReader& reader, const std::string& device);

}  // namespace mlstack::health
