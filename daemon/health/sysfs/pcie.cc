#include "daemon/health/sysfs/pcie.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "common/base/files.h"

namespace mlstack::health {
namespace {

// Vega and later cards contain a PCIe switch, and the GPU's own link files describe the hop from
// that switch. Returns the switch's upstream port, which faces the slot, or else the GPU.
std::string OutermostPart(base::TimedReader& reader, const std::string& gpu) {
  const auto id = [&](const std::string& folder, const char* name) {
    return reader.Value(JoinPath(folder, name));
  };
  // The downstream port's ids distinguish a card's switch from a mainboard's: it has the GPU's
  // vendor id, except on Vega 10. The upstream port is no guide, since on an Instinct card it has
  // the vendor id of AMD's processors.
  const std::string downstream = ParentOf(gpu);
  const auto vendor = id(downstream, "vendor");
  const bool in_card =
      vendor == "0x1002" || (vendor == "0x1022" && id(downstream, "device") == "0x1471");
  // The root ports of old chipsets have the GPU's vendor id too, but no PCI device above them.
  const std::string upstream = ParentOf(downstream);
  return in_card && id(upstream, "vendor") ? upstream : gpu;
}

Link ReadLinkEnd(base::TimedReader& reader, const std::string& folder, string_view kind) {
  constexpr uint64_t kWidest = 32;
  Link link;
  const auto width = reader.Number(StrCat(folder, "/", kind, "_link_width")).value;
  if (width && *width > 0 && *width <= kWidest) link.width = width;
  link.gts = ParseLinkSpeed(reader.Value(StrCat(folder, "/", kind, "_link_speed")).value_or(""));
  return link;
}

}  // namespace

std::optional<uint64_t> SumOf(const AerTotals& totals) {
  uint64_t sum = 0;
  for (const auto& [reporter, total] : totals) {
    if (!total) return std::nullopt;
    sum += *total;
  }
  return sum;
}

std::optional<double> ParseLinkSpeed(string_view text) {
  double speed = 0;
  const size_t unit = text.find("GT/s");
  const bool valid = unit != string_view::npos && absl::SimpleAtod(text.substr(0, unit), &speed);
  return valid && speed >= 1 && speed <= 1024 ? std::optional(speed) : std::nullopt;
}

std::optional<uint64_t> ParseAerTotal(string_view text) {
  const size_t row = text.rfind("TOTAL_ERR_");
  const size_t space = text.find(' ', row);
  return space == string_view::npos ? std::nullopt : ParseUnsigned(text.substr(space));
}

Pcie ReadPcie(base::TimedReader& reader, const std::string& device) {
  const std::string gpu = RealPath(device).value_or(device);
  const std::string card = OutermostPart(reader, gpu);
  const std::string slot = ParentOf(card);
  Pcie pcie{.current = ReadLinkEnd(reader, card, "current"),
            .current_offered = Exists(JoinPath(card, "current_link_width")),
            .replays = reader.Number(JoinPath(device, "pcie_replay_count"))};
  pcie.card = ReadLinkEnd(reader, card, "max");
  pcie.slot = ReadLinkEnd(reader, slot, "max");

  constexpr uint64_t kAllOnesWidth = 63;
  pcie.all_ones = reader.Number(JoinPath(gpu, "current_link_width")).value == kAllOnesWidth ||
                  (!pcie.current.width &&
                   reader.Number(JoinPath(card, "current_link_width")).value == kAllOnesWidth);

  std::map<std::string, std::string> reporters = {{"gpu", gpu}, {"slot", slot}};
  if (card != gpu) reporters["card"] = card;
  for (const auto& [reporter, folder] : reporters) {
    for (const char* kind : {"correctable", "nonfatal", "fatal"}) {
      const auto text = reader.Text(StrCat(folder, "/aer_dev_", kind));
      if (text.offered) pcie.aer[kind][reporter] = ParseAerTotal(text.value.value_or(""));
    }
  }
  return pcie;
}

}  // namespace mlstack::health
