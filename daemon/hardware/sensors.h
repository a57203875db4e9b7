#pragma once

#include <optional>
#include <string>

#include "mlstack/v1/machine.pb.h"

namespace mlstack {

// The hwmon folder of a PCI device. Finding it does not wake the card.
std::optional<std::string> HwmonFolder(const std::string& device);

// Fills in temperature, power and load. It wakes a sleeping card, so the caller looks first.
void ReadSensors(const std::string& device, v1::Gpu& gpu);

}  // namespace mlstack
