// Summarises the samples of a benchmark, and compares runs to tell a change in speed from noise.
// Every list of runs here is newest first.
#pragma once

#include <span>
#include <vector>

#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Sets the median and the spread. False unless there are samples, all finite and above 0.
bool SummarizeSamples(v1::Measurement& measurement);

// Removes each trial that a later run repeated, and each run that is then empty.
std::vector<v1::Run> LatestTrials(std::vector<v1::Run> runs);

// For each benchmark and device, compares the latest trial in `after` with the latest measured one
// in `before` from a different run. With `only_earlier`, that run must be older.
v1::Comparison CompareRuns(std::span<const v1::Run> before, std::span<const v1::Run> after,
                           bool only_earlier);

// Compares two runs of the same benchmarks. A trial that passed before and is missing now counts as
// failed.
v1::Comparison CompareReruns(const v1::Run& before, const v1::Run& after);

// Whether the benchmark failed, or got slower by more than both its noise and `percent`.
bool IsSlowerBy(const v1::Contrast& contrast, double percent);
bool SameDevice(const v1::Device& a, const v1::Device& b);

}  // namespace mlstack::probes
