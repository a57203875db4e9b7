#pragma once

#include <span>
#include <vector>

#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Sets the median and the spread. False unless there are samples, all finite and above 0.
bool SummarizeSamples(v1::Measurement& measurement);

// Runs are newest first, here and below. Leaves each only the trials that no later one repeated.
std::vector<v1::Run> LatestTrials(std::vector<v1::Run> runs);

// Holds the latest trial of each benchmark and device in `after` against the latest in `before`
// that passed in another run, which with `only_earlier` must be an earlier one.
v1::Comparison CompareRuns(std::span<const v1::Run> before, std::span<const v1::Run> after,
                           bool only_earlier);

// For two runs of the same benchmarks, in which what passed before and is missing after has failed.
v1::Comparison CompareReruns(const v1::Run& before, const v1::Run& after);

// Whether it failed, or is worse by more than both its noise and `percent`.
bool IsSlowerBy(const v1::Contrast& contrast, double percent);
bool SameDevice(const v1::Device& a, const v1::Device& b);

}  // namespace mlstack::probes
