#include "daemon/hardware/sensors.h"

#include <absl/strings/numbers.h>

#include <map>

#include "common/files.h"

namespace mlstack {
namespace {

void ReadTemperature(const std::string& hwmon, v1::Gpu& gpu) {
  std::map<std::string, std::string> inputs;
  for (int number = 1; number <= 3; ++number) {
    const std::string stem = StrCat(hwmon, "/temp", number);
    inputs.emplace(ReadValue(stem + "_label").value_or("unlabelled"), stem + "_input");
  }
  for (const char* label : {"edge", "junction", "unlabelled"}) {
    const std::string* input = Find(inputs, label);
    int64_t millidegrees = 0;
    if (input != nullptr && absl::SimpleAtoi(ReadValue(*input).value_or(""), &millidegrees)) {
      gpu.set_temperature_c(static_cast<double>(millidegrees) / 1000);
      gpu.set_temperature_sensor(label);
      return;
    }
  }
}

double Watts(uint64_t microwatts) { return static_cast<double>(microwatts) / 1e6; }

}  // namespace

std::optional<std::string> HwmonFolder(const std::string& device) {
  const Strings names = ListDir(JoinPath(device, "hwmon"));
  if (names.empty()) return std::nullopt;
  return JoinPath(device, "hwmon", names[0]);
}

void ReadSensors(const std::string& device, v1::Gpu& gpu) {
  if (const auto busy = ReadNumber(JoinPath(device, "gpu_busy_percent")); busy && *busy <= 100) {
    gpu.set_busy_percent(*busy);
  }
  const auto hwmon = HwmonFolder(device);
  if (!hwmon) return;
  ReadTemperature(*hwmon, gpu);
  auto power = ReadNumber(JoinPath(*hwmon, "power1_average"));
  if (!power) power = ReadNumber(JoinPath(*hwmon, "power1_input"));
  if (power) gpu.set_power_w(Watts(*power));
  if (const auto cap = ReadNumber(JoinPath(*hwmon, "power1_cap")); cap && *cap > 0) {
    gpu.set_power_cap_w(Watts(*cap));
  }
}

}  // namespace mlstack
