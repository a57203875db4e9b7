// Renders the results of GPU tests and benchmarks as text.
#pragma once

#include <string>

#include "client/render/terminal.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack {

// "0000:03:00.0: AMD Radeon RX 7900 XTX (gfx1100)", or "CPU".
std::string DeviceText(const v1::Device& device);
// "412 GB/s".
std::string MedianText(const v1::Measurement& measurement);
// "generation 3", or "the system's ROCm".
std::string GenerationText(bool has_generation, uint32_t generation);

// Returns indented lines, to stand below the DeviceText of the trial's device.
std::string TrialText(const v1::Trial& trial);
// Returns the summary that follows a run's trials, which may be empty.
std::string RunText(const v1::Run& run);

// The first row of each table is its header.
Table LoadTable(const v1::Run& run);
Table ComparisonTable(const v1::Comparison& comparison);
std::string ComparisonText(const v1::Comparison& comparison);

}  // namespace mlstack
