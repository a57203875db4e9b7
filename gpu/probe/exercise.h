// Declares the probe's GPU tests, and the helpers with which they time and verify their work.
#pragma once

#include <chrono>

#include "gpu/probe/gpu.h"

namespace mlstack::probe {

using Clock = std::chrono::steady_clock;

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The inputs of a test. Sizes depend only on the device, so that two runs can be compared.
struct Exercise {
  Gpu& gpu;
  // The device to copy to in the peer-copy test, or null.
  Gpu* peer = nullptr;
  // Small sizes and short samples.
  bool quick = false;
  size_t samples = 0;
  // How long the memory and stress tests run.
  double seconds = 0;
  Trial& trial;

  // Returns the size of a test buffer: well past the largest cache, if the GPU has room.
  size_t StreamBytes() const;
  size_t MatrixSide() const;

  // Times `run`, which does `work` bytes or operations, after a warm-up.
  void Measure(const std::string& name, const char* unit, double work,
               const std::function<void()>& run) const;
};

inline constexpr char kBytesUnit[] = "GB/s";
inline constexpr char kOperationsUnit[] = "GFLOP/s";

// Returns a pseudo-random value in [-1, 1) that depends only on `seed` and `place`.
inline float Noise(uint64_t seed, size_t place) {
  return static_cast<float>(kernel::Scramble((seed << 40U) + place) >> 8U) / (1U << 23U) - 1;
}

// Throws WRONG_RESULT unless `got` is within `tolerance` of `expected`.
inline void Expect(const char* what, size_t place, double got, double expected,
                   double tolerance = 0) {
  if (got >= expected - tolerance && got <= expected + tolerance) return;
  throw Stop(kWrongResult, what, " ", place, " is ", got, ", and the CPU has ", expected);
}

// Each test times its work, and then checks the results against the CPU.
void TestVectorAdd(const Exercise& exercise);
void TestDeviceCopy(const Exercise& exercise);
void TestHostCopy(const Exercise& exercise);
void TestPeerCopy(const Exercise& exercise);
void TestMemory(const Exercise& exercise);
void TestGemmFp32(const Exercise& exercise);
void TestGemmFp16(const Exercise& exercise);
void TestSoftmax(const Exercise& exercise);
void TestRmsNorm(const Exercise& exercise);
void TestAttention(const Exercise& exercise);
void TestStress(const Exercise& exercise);

// Writes the pattern over all of `pieces`, and then checks them.
void RunPattern(Gpu& gpu, const std::vector<Buffer>& pieces, uint32_t pattern);

}  // namespace mlstack::probe
