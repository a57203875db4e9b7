#include "daemon/health/metrics/families.h"

#include <prometheus/text_serializer.h>

namespace mlstack::health {

void Families::Add(const Metric& metric, Labels labels, double value) {
  const auto [place, is_new] = places_.try_emplace(prefix_ + metric.name, families_.size());
  if (is_new) families_.push_back({.name = place->first, .help = metric.help, .type = metric.type});
  prometheus::ClientMetric& series = families_[place->second].metric.emplace_back();
  series.label = std::move(labels);
  series.gauge.value = series.counter.value = series.untyped.value = value;
}

std::string Families::Text() const { return prometheus::TextSerializer().Serialize(families_); }

void Families::CopyTo(v1::Metrics& metrics) const {
  using prometheus::MetricType;
  for (const prometheus::MetricFamily& source : families_) {
    v1::MetricFamily& family = *metrics.add_families();
    family.set_name(source.name);
    family.set_help(source.help);
    family.set_type(source.type == MetricType::Gauge     ? "gauge"
                    : source.type == MetricType::Counter ? "counter"
                                                         : "untyped");
    for (const prometheus::ClientMetric& each : source.metric) {
      v1::Series& series = *family.add_series();
      series.set_value(each.gauge.value);
      for (const auto& [name, value] : each.label) {
        v1::Label& label = *series.add_labels();
        label.set_name(name);
        label.set_value(value);
      }
    }
  }
}

Labels With(Labels labels, std::string name, std::string value) {
  labels.push_back({std::move(name), std::move(value)});
  return labels;
}

std::optional<uint64_t> GpuView::Vram() const {
  return gpu != nullptr && gpu->has_vram_bytes() ? std::optional(gpu->vram_bytes()) : std::nullopt;
}

std::optional<uint64_t> GpuView::VramUsed() const {
  if (gpu == nullptr || !gpu->has_vram_used_bytes()) return std::nullopt;
  return gpu->vram_used_bytes();
}

std::vector<GpuView> ViewsOf(const Snapshot& snapshot) {
  std::vector<GpuView> views;
  const auto& gpus = snapshot.inventory.machine.gpus();
  for (const v1::GpuHealth& health : snapshot.health.gpus()) {
    GpuView& view = views.emplace_back(GpuView{.health = health});
    if (!health.present()) continue;
    view.gpu = &*std::ranges::find(gpus, health.pci(), &v1::Gpu::pci);
    view.card = &snapshot.inventory.cards.at(health.pci());
    view.sensors = view.card->sensors.get();
    if (view.sensors != nullptr && view.sensors->metrics.value) {
      view.table = &*view.sensors->metrics.value;
    }
  }
  return views;
}

}  // namespace mlstack::health
