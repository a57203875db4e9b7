#include "gpu/probe/exercise.h"

#include <bit>
#include <cmath>

namespace mlstack::probe {

size_t Exercise::StreamBytes() const {
  return std::clamp<size_t>(std::bit_floor(gpu.device().memory_bytes / 8), kMiB,
                            (quick ? 16 : 1024) * kMiB);
}

// Small GPUs get small matrices, so that no launch lasts long enough to look like a hang to the
// driver.
size_t Exercise::MatrixSide() const {
  const uint32_t processors = gpu.device().processors;
  if (quick || processors < 2) return 256;
  if (processors < 8) return 1024;
  return processors < 24 ? 2048 : 4096;
}

void Exercise::Measure(const std::string& name, const char* unit, double work,
                       const std::function<void()>& run) const {
  constexpr size_t kLeastSamples = 3;
  constexpr double kEnoughSeconds = 2;

  const double sample_seconds = quick ? 0.002 : 0.03;
  const auto seconds_each = [&](int repeats) {
    const auto start = Clock::now();
    for (int i = 0; i < repeats; ++i) run();
    gpu.Synchronize();
    return SecondsSince(start) / repeats;
  };
  // The first run loads the kernel, and the next ones let the clocks rise.
  double once = seconds_each(1);
  for (const auto start = Clock::now(); SecondsSince(start) < 3 * sample_seconds;)
    once = seconds_each(1);
  const int repeats = static_cast<int>(std::clamp(std::ceil(sample_seconds / once), 1.0, 1000.0));

  Measurement measurement{.name = name, .unit = unit, .work = work};
  const auto start = Clock::now();
  for (size_t taken = 0;
       taken < kLeastSamples || (taken < samples && SecondsSince(start) < kEnoughSeconds);
       ++taken) {
    measurement.samples.push_back(work / seconds_each(repeats) / 1e9);
  }
  trial.measurements.push_back(std::move(measurement));
}

}  // namespace mlstack::probe
