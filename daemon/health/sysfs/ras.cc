#include "daemon/health/sysfs/ras.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/files.h"

namespace mlstack::health {
namespace {

// A block's counts are in BLOCK_err_count, or in aca_BLOCK when the driver uses the Accelerator
// Check Architecture, as some releases do for MI300 and later. The contents are the same.
std::optional<string_view> BlockOfCountFile(string_view name) {
  const bool has_counts =
      absl::ConsumeSuffix(&name, "_err_count") || absl::ConsumePrefix(&name, "aca_");
  return has_counts ? std::optional(name) : std::nullopt;
}

// The driver reserves twice as much memory on the chips whose MP0 block is version 13.0.14.
uint64_t ReadBadPageThreshold(base::TimedReader& reader, const std::string& device) {
  const auto part = [&](const char* name) {
    return reader.Number(JoinPath(device, "ip_discovery/die/0/MP0/0", name)).value;
  };
  const bool doubled = part("revision") == 14U && part("minor") == 0U && part("major") == 13U;
  return kUsualBadPageThreshold * (doubled ? 2 : 1);
}

}  // namespace

std::optional<EccCounts> ParseEccCounts(string_view text) {
  std::map<std::string, uint64_t> rows;
  for (const string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const std::pair<string_view, string_view> row = absl::StrSplit(line, absl::MaxSplits(':', 1));
    const auto count = ParseUnsigned(row.second);
    if (!count) return std::nullopt;
    rows[Folded(row.first)] = *count;
  }
  if (!rows.contains("ue") || !rows.contains("ce")) return std::nullopt;
  EccCounts counts{.uncorrectable = rows["ue"], .correctable = rows["ce"]};
  if (rows.contains("de")) counts.deferred = rows["de"];
  return counts;
}

std::optional<BadPages> ParseBadPages(string_view text) {
  BadPages pages;
  text = text.substr(0, text.find('\0'));
  for (const string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const std::vector<string_view> cells = absl::StrSplit(line, ':');
    if (cells.size() != 3 || !ParseHex(cells[0])) return std::nullopt;
    const string_view flag = absl::StripAsciiWhitespace(cells[2]);
    if (flag != "R" && flag != "P" && flag != "F") return std::nullopt;
    ++(flag == "R" ? pages.retired : flag == "P" ? pages.pending : pages.failed);
  }
  return pages;
}

std::optional<RasEvents> ParseRasEvents(string_view text) {
  static const RE2 kFatal(R"((?m)^Fatal Error: count:(\d+),)");
  static const RE2 kConsumption(R"((?m)^Poison Consumption: count:(\d+),)");
  const re2::StringPiece rows(text.data(), text.size());
  RasEvents events;
  const bool whole = RE2::PartialMatch(rows, kFatal, &events.fatal_errors) &&
                     RE2::PartialMatch(rows, kConsumption, &events.poison_consumptions);
  return whole ? std::optional(events) : std::nullopt;
}

Ras ReadRas(base::TimedReader& reader, const std::string& device) {
  constexpr size_t kLongestBlockName = 32;
  Ras ras;
  const std::string folder = JoinPath(device, "ras");
  const Strings files = ListDir(folder);
  // The events come first, so that the counts include the error behind each of them.
  if (Contains(files, "event_state")) {
    const auto text = reader.Text(JoinPath(folder, "event_state"));
    ras.events = {text.offered, ParseRasEvents(text.value.value_or(""))};
    ras.in_hive = Exists(JoinPath(device, "xgmi_hive_info"));
  }
  for (const std::string& name : files) {
    if (const auto block = BlockOfCountFile(name)) {
      if (const auto text = reader.Text(JoinPath(folder, name)); text.offered) {
        ras.blocks[OneLine(*block, kLongestBlockName)] = ParseEccCounts(text.value.value_or(""));
      }
    } else if (name == "gpu_vram_bad_pages") {
      // An empty file is a card with no bad page.
      const auto list = reader.Bytes(JoinPath(folder, name));
      ras.pages = {list.offered, list.value ? ParseBadPages(*list.value) : std::nullopt};
      ras.bad_page_threshold = ReadBadPageThreshold(reader, device);
    }
  }
  return ras;
}

}  // namespace mlstack::health
