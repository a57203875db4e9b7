// Judges a machine every ten seconds for 60 simulated days, with faults that come and go, and
// prints the size of health.db and of this process as the days pass.

#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <filesystem>

#include "common/base/files.h"
#include "common/base/time.h"
#include "daemon/base/config/health_config.h"
#include "daemon/health/recorder.h"
#include "daemon/health/sysfs/sampler.h"
#include "daemon/health/sysfs/scanner.h"

namespace mlstack {
namespace {

double ResidentMegabytes() {
  const Strings pages = absl::StrSplit(ReadValue("/proc/self/statm").value_or("0 0"), ' ');
  return static_cast<double>(ParseUnsigned(pages[1]).value_or(0) * ::getpagesize()) / 1e6;
}

void Simulate(const std::string& sysroot, const std::string& database) {
  const HealthConfig config = base::DefaultHealthConfig();
  catalog::CatalogSource catalog({});
  health::Inventory inventory = *health::Scanner(sysroot, catalog, std::chrono::seconds(1)).Scan();
  health::Sampler(std::chrono::seconds(1)).AddTo(inventory);
  std::vector<std::shared_ptr<health::Sensors>> cards;
  for (auto& [pci, card] : inventory.cards) {
    card.sensors = cards.emplace_back(std::make_shared<health::Sensors>(*card.sensors));
  }
  const health::KernelRules rules(catalog.GetOrBuiltin());
  health::HealthRecorder memory(config, database);
  std::vector<v1::HealthEvent> news;
  const int64_t start = Now();
  for (int64_t elapsed = 0; elapsed <= 60 * health::kDay; elapsed += config.interval_s()) {
    health::Evidence evidence{inventory, {}, health::LogState::kFollowed, start + elapsed, elapsed};
    for (const auto& sensors : cards) sensors->time = sensors->ras_time = evidence.time;
    cards[0]->temperatures[0].celsius = elapsed % health::kHour < health::kMinute ? 99 : 60;
    ++cards[1]->ras.blocks["umc"]->correctable;
    if (elapsed % (2 * health::kHour) == 0) {
      const health::KernelLine line{evidence.time, inventory.boot_id,
                                    "amdgpu: page fault (src_id:0)"};
      evidence.reports.push_back(rules.Match(line).at(0));
    }
    memory.Judge(evidence, "", news);
    if (elapsed == health::kDay || (elapsed > 0 && elapsed % (15 * health::kDay) == 0)) {
      const auto bytes = std::filesystem::file_size(database);
      absl::PrintF("day %d: health.db %.2f MB, resident %.1f MB\n", elapsed / health::kDay,
                   static_cast<double>(bytes) / 1e6, ResidentMegabytes());
    }
  }
}

}  // namespace
}  // namespace mlstack

int main(int argc, char** argv) {  // NOLINT(*-exception-escape)
  if (argc != 3) return 2;
  mlstack::Simulate(argv[1], argv[2]);
  return 0;
}
