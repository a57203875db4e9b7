#include "daemon/probes/load_watch.h"

#include "daemon/base/config/check_ids.h"

namespace mlstack::probes {
namespace {

const v1::HealthCheck& CheckOf(const v1::Health& health, const std::string& pci, const char* id) {
  const auto gpu = std::ranges::find(health.gpus(), pci, &v1::GpuHealth::pci);
  if (gpu == health.gpus().end()) return v1::HealthCheck::default_instance();
  return *std::ranges::find(gpu->checks(), id, &v1::HealthCheck::id);
}

v1::LoadSample SampleOf(const health::Sensors& sensors) {
  v1::LoadSample sample;
  for (const health::Temperature& sensor : sensors.temperatures) {
    if (sensor.celsius && !sensor.reads_zero)
      sample.set_temperature_c(std::max(sample.temperature_c(), *sensor.celsius));
  }
  if (sensors.power_w) sample.set_power_w(*sensors.power_w);
  if (sensors.busy_percent) sample.set_busy_percent(static_cast<double>(*sensors.busy_percent));
  if (sensors.metrics.value && sensors.metrics.value->gfx_mhz)
    sample.set_clock_mhz(static_cast<double>(*sensors.metrics.value->gfx_mhz));
  return sample;
}

}  // namespace

void AddLoadSample(const health::Snapshot& snapshot, double seconds, v1::Load& load) {
  constexpr double kMostSamples = 180;
  const health::Card* card = Find(snapshot.inventory.cards, load.pci());
  load.set_seconds(seconds);
  if (card == nullptr || !card->sensors) return;

  v1::LoadSample sample = SampleOf(*card->sensors);
  sample.set_seconds(seconds);
  const auto& gpus = snapshot.inventory.machine.gpus();
  const v1::Gpu& gpu = *std::ranges::find(gpus, load.pci(), &v1::Gpu::pci);
  if (gpu.has_vram_used_bytes()) sample.set_vram_used_bytes(gpu.vram_used_bytes());
  const v1::Verdict throttling =
      CheckOf(snapshot.health, load.pci(), base::check::kThrottling).verdict();
  if (throttling == v1::VERDICT_PASS || throttling == v1::VERDICT_WARN) {
    sample.set_throttled(throttling == v1::VERDICT_WARN);
    load.set_throttled(load.throttled() || sample.throttled());
  }
  if (sample.has_temperature_c())
    load.set_peak_temperature_c(std::max(load.peak_temperature_c(), sample.temperature_c()));
  if (sample.has_power_w()) load.set_peak_power_w(std::max(load.peak_power_w(), sample.power_w()));
  // A long run keeps its samples further and further apart. The peaks still cover every reading.
  const double gap = seconds > kMostSamples ? seconds / kMostSamples : 0;
  if (load.samples().empty() || seconds - load.samples().rbegin()->seconds() >= gap)
    *load.add_samples() = sample;
}

std::optional<std::string> HeatGuard::Alarm(const health::Snapshot& snapshot,
                                            const std::string& pci) {
  constexpr int kMostReadingsAbove = 3;
  // A card that holds its limit reads a little over it now and then.
  constexpr double kSlack = 2;
  const v1::HealthCheck& heat = CheckOf(snapshot.health, pci, base::check::kTemperature);
  const health::Card* card = Find(snapshot.inventory.cards, pci);
  const bool above =
      heat.verdict() == v1::VERDICT_WARN && card != nullptr && card->sensors &&
      std::ranges::any_of(card->sensors->temperatures, [](const health::Temperature& sensor) {
        return sensor.critical && sensor.celsius > *sensor.critical + kSlack;
      });
  int& count = readings_above_[pci];
  count = above ? count + 1 : 0;
  if (heat.verdict() != v1::VERDICT_FAIL && count < kMostReadingsAbove) return std::nullopt;
  return heat.evidence();
}

}  // namespace mlstack::probes
