#include "daemon/health/sysfs/sensors.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "common/base/files.h"
#include "common/base/time.h"

namespace mlstack::health {
namespace {

// A card that has dropped off the bus reads 511 C, and some give 0 for a limit that they lack.
Temperature ReadTemperature(base::TimedReader& reader, const std::string& stem, std::string label) {
  const auto read = [&](const char* suffix) {
    const auto text = reader.Text(stem + suffix);
    int64_t millidegrees = 0;
    const bool valid = absl::SimpleAtoi(text.value.value_or(""), &millidegrees);
    return base::Reading<double>{
        text.offered,
        valid ? std::optional(static_cast<double>(millidegrees) / 1000) : std::nullopt};
  };
  const auto within = [](const base::Reading<double>& reading, double least) {
    constexpr double kMost = 250;
    return reading.value >= least && reading.value <= kMost ? reading.value : std::nullopt;
  };
  constexpr double kColdest = -60;
  constexpr double kLowestLimit = 40;
  const base::Reading<double> input = read("_input");
  const base::Reading<double> critical = read("_crit");
  const bool zero = input.value && std::abs(*input.value) < 1;
  return {.sensor = std::move(label),
          .celsius = zero ? std::nullopt : within(input, kColdest),
          .critical = within(critical, kLowestLimit),
          .emergency = within(read("_emergency"), kLowestLimit),
          .reads_zero = zero,
          .limit_unreadable = critical.unreadable()};
}

void ReadHwmon(base::TimedReader& reader, const std::string& hwmon, Sensors& sensors) {
  const Strings files = ListDir(hwmon);
  for (const std::string& file : files) {
    string_view name = file;
    if (!file.starts_with("temp") || !absl::ConsumeSuffix(&name, "_input")) continue;
    const std::string stem = JoinPath(hwmon, name);
    std::string label = ReadLabel(reader, stem + "_label").value_or("unlabelled");
    if (sensors.Sensor(label) != nullptr) label = Printable(name);
    sensors.temperatures.push_back(ReadTemperature(reader, stem, std::move(label)));
  }
  const auto number = [&](const char* name) {
    return Contains(files, name) ? reader.Number(JoinPath(hwmon, name)).value : std::nullopt;
  };
  const auto watts = [](uint64_t microwatts) { return static_cast<double>(microwatts) / 1e6; };
  auto power = number("power1_average");
  if (!power) power = number("power1_input");
  if (power) sensors.power_w = watts(*power);
  if (const uint64_t cap = number("power1_cap").value_or(0)) sensors.power_cap_w = watts(cap);
  sensors.fan_rpm = number("fan1_input");
}

std::optional<uint64_t> ReadPercent(base::TimedReader& reader, const std::string& path) {
  const auto percent = reader.Number(path).value;
  return percent <= 100U ? percent : std::nullopt;
}

}  // namespace

const Temperature* Sensors::Sensor(string_view name) const {
  const auto found = std::ranges::find(temperatures, name, &Temperature::sensor);
  return found == temperatures.end() ? nullptr : &*found;
}

std::optional<std::string> HwmonFolder(const std::string& device) {
  const Strings names = ListDir(JoinPath(device, "hwmon"));
  if (names.empty()) return std::nullopt;
  return JoinPath(device, "hwmon", names[0]);
}

std::optional<std::string> ReadLabel(base::TimedReader& reader, const std::string& path) {
  constexpr size_t kLongestLabel = 128;
  const auto text = reader.Value(path);
  return text ? std::optional(OneLine(*text, kLongestLabel)) : std::nullopt;
}

Sensors ReadSensors(base::TimedReader& reader, const std::string& device) {
  Sensors sensors{.time = Now()};
  sensors.busy_percent = ReadPercent(reader, JoinPath(device, "gpu_busy_percent"));
  sensors.memory_busy_percent = ReadPercent(reader, JoinPath(device, "mem_busy_percent"));
  if (const auto hwmon = HwmonFolder(device)) ReadHwmon(reader, *hwmon, sensors);
  const auto table = reader.Bytes(JoinPath(device, "gpu_metrics"));
  sensors.metrics = {table.offered, ParseGpuMetrics(table.value.value_or(""))};
  sensors.pcie = ReadPcie(reader, device);
  if (const auto& metrics = sensors.metrics.value) {
    Link& link = sensors.pcie.current;
    if (!link.width && metrics->link_width > 0U) link.width = metrics->link_width;
    if (!link.gts && metrics->link_speed > 0U) {
      link.gts = static_cast<double>(*metrics->link_speed) / 10;
    }
    if (!sensors.pcie.replays.offered && metrics->replays) {
      sensors.pcie.replays = {true, metrics->replays};
    }
  }
  sensors.unique_id = ReadLabel(reader, JoinPath(device, "unique_id"));
  sensors.serial_number = ReadLabel(reader, JoinPath(device, "serial_number"));
  sensors.vbios_version = ReadLabel(reader, JoinPath(device, "vbios_version"));
  sensors.compute_partition = ReadLabel(reader, JoinPath(device, "current_compute_partition"));
  sensors.memory_partition = ReadLabel(reader, JoinPath(device, "current_memory_partition"));
  return sensors;
}

void AddSensors(const Sensors& sensors, v1::Gpu& gpu) {
  for (const char* label : {"edge", "junction", "unlabelled"}) {
    if (const Temperature* sensor = sensors.Sensor(label); sensor != nullptr && sensor->celsius) {
      gpu.set_temperature_c(*sensor->celsius);
      gpu.set_temperature_sensor(label);
      break;
    }
  }
  if (sensors.power_w) gpu.set_power_w(*sensors.power_w);
  if (sensors.power_cap_w) gpu.set_power_cap_w(*sensors.power_cap_w);
  if (sensors.busy_percent) gpu.set_busy_percent(*sensors.busy_percent);
  if (sensors.unique_id) gpu.set_unique_id(*sensors.unique_id);
  if (sensors.compute_partition) gpu.set_compute_partition(*sensors.compute_partition);
  if (sensors.memory_partition) gpu.set_memory_partition(*sensors.memory_partition);
}

}  // namespace mlstack::health
