// Reads a card's sensors from sysfs: temperatures, power, load, clocks and link state.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/health/sysfs/gpu_metrics.h"
#include "daemon/health/sysfs/pcie.h"
#include "daemon/health/sysfs/ras.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::health {

struct Temperature {
  // "edge", "junction", "mem", or "unlabelled".
  std::string sensor;
  // Absent if it could not be read.
  std::optional<double> celsius;
  // Where the card slows down, and where it shuts down.
  std::optional<double> critical;
  std::optional<double> emergency;
  bool reads_zero = false;
  bool limit_unreadable = false;
};

// All the readings that need the card to be awake.
struct Sensors {
  // In seconds from 1970. RAS is read less often than the rest.
  int64_t time = 0;
  int64_t ras_time = 0;

  std::vector<Temperature> temperatures;
  std::optional<double> power_w;
  std::optional<double> power_cap_w;
  std::optional<uint64_t> fan_rpm;
  std::optional<uint64_t> busy_percent;
  std::optional<uint64_t> memory_busy_percent;
  base::Reading<GpuMetrics> metrics;
  Pcie pcie;
  Ras ras;

  std::optional<std::string> unique_id;
  std::optional<std::string> serial_number;
  std::optional<std::string> vbios_version;
  std::optional<std::string> compute_partition;
  std::optional<std::string> memory_partition;

  const Temperature* Sensor(string_view name) const;
};

// The hwmon folder of a PCI device. Finding it does not wake the card.
std::optional<std::string> HwmonFolder(const std::string& device);

// Reads a name or an id, and makes it safe to print.
std::optional<std::string> ReadLabel(base::TimedReader& reader, const std::string& path);

// Reads everything except `ras`. This wakes a sleeping card, so check IsAsleep first.
Sensors ReadSensors(base::TimedReader& reader, const std::string& device);

// Copies into `gpu` the readings that `mlstack gpus` shows.
void AddSensors(const Sensors& sensors, v1::Gpu& gpu);

}  // namespace mlstack::health
