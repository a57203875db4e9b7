#include "daemon/probes/telemetry/payload.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <cmath>

namespace mlstack::probes {
namespace {

constexpr double kBytesInMb = 1 << 20;

class Mean {
 public:
  void Add(bool known, double value) {
    if (!known) return;
    sum_ += value;
    ++count_;
  }
  explicit operator bool() const { return count_ > 0; }
  uint32_t Rounded() const { return std::lround(std::clamp(sum_ / count_, 0.0, 1e9)); }

 private:
  double sum_ = 0;
  int count_ = 0;
};

void AddFigures(const v1::Machine& machine, const v1::Run& run, telemetry::Payload& payload) {
  Mean busy, used, total, heat, clock;
  telemetry::GpuMetrics& metrics = *payload.mutable_gpu_metrics();
  telemetry::Benchmark& benchmark = *payload.mutable_benchmark();
  for (const v1::Load& load : run.loads()) {
    const auto gpu = std::ranges::find(machine.gpus(), load.pci(), &v1::Gpu::pci);
    if (gpu != machine.gpus().end())
      total.Add(gpu->has_vram_bytes(), gpu->vram_bytes() / kBytesInMb);
    if (load.has_throttled())
      metrics.set_gpu_throttling(metrics.gpu_throttling() || load.throttled());
    benchmark.set_sample_count(benchmark.sample_count() + load.samples_size());
    for (const v1::LoadSample& sample : load.samples()) {
      busy.Add(sample.has_busy_percent(), sample.busy_percent());
      used.Add(sample.has_vram_used_bytes(), sample.vram_used_bytes() / kBytesInMb);
      heat.Add(sample.has_temperature_c(), sample.temperature_c());
      clock.Add(sample.has_clock_mhz(), sample.clock_mhz());
    }
  }
  if (busy) metrics.set_gpu_utilization_pct(busy.Rounded());
  if (used) metrics.set_vram_used_mb(used.Rounded());
  if (total) metrics.set_vram_total_mb(total.Rounded());
  if (heat) metrics.set_gpu_temp_c(heat.Rounded());
  if (clock) metrics.set_gpu_clock_mhz(clock.Rounded());

  benchmark.set_completed(true);
  for (const v1::Trial& trial : run.trials()) {
    if (trial.name() != "stress") continue;
    benchmark.set_duration_seconds(
        std::max<uint32_t>(benchmark.duration_seconds(), static_cast<uint32_t>(trial.seconds())));
    if (trial.outcome() != v1::PROBE_OUTCOME_PASS) benchmark.set_completed(false);
  }
}

}  // namespace

telemetry::Payload PayloadOf(const Catalog& builtin, const v1::Machine& machine, HostSize size,
                             const v1::Run& run) {
  telemetry::Payload payload;
  payload.set_schema_version(1);
  payload.set_gpu_count(machine.gpus_size());
  payload.set_cpu_cores(size.cpu_cores);
  payload.set_ram_gb(size.ram_gb);
  const auto& gpus = machine.gpus();
  const auto gpu = run.loads().empty() ? gpus.begin()
                                       : std::ranges::find(gpus, run.loads(0).pci(), &v1::Gpu::pci);
  if (gpu != gpus.end()) {
    if (builtin.target().contains(gpu->gfx())) payload.set_gpu_architecture(gpu->gfx());
    const std::string id(absl::StripPrefix(gpu->device_id(), "0x"));
    if (const catalog::Device* device = Find(builtin.device(), id))
      payload.set_gpu_model(device->name());
  }
  for (const auto& [id, distro] : builtin.distro()) {
    if (distro.family() == machine.distro().family()) payload.set_os_family(distro.family());
  }
  // A site's own build may have any name after its number.
  static const RE2 kRelease(R"(^(\d{1,2}\.\d{1,2})\b)");
  const auto rocm = std::ranges::find(run.versions(), "rocm", &v1::NamedVersion::name);
  if (std::string release;
      RE2::PartialMatch(rocm != run.versions().end() ? rocm->version() : run.runtime().version(),
                        kRelease, &release)) {
    payload.set_rocm_version(release);
  }
  if (!run.loads().empty()) AddFigures(machine, run, payload);
  return payload;
}

}  // namespace mlstack::probes
