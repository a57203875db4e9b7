#include "daemon/probes/transcript.h"

#include <absl/strings/strip.h>

#include "common/base/text.h"
#include "common/python/report.h"
#include "daemon/probes/statistics.h"

namespace mlstack::probes {
namespace {

constexpr size_t kLongestName = 100;
constexpr size_t kLongestDetail = 1000;
constexpr size_t kMostMeasurements = 64;
// Enough for every test on 128 partitions.
constexpr size_t kMostTrials = 1500;

// Returns a copy with only the fields that a process may set.
v1::Trial Cleaned(const v1::Trial& said) {
  v1::Trial trial;
  trial.set_name(OneLine(said.name(), kLongestName));
  trial.set_outcome(said.outcome() != 0 && v1::ProbeOutcome_IsValid(said.outcome())
                        ? said.outcome()
                        : v1::PROBE_OUTCOME_ERROR);
  trial.set_detail(OneLine(said.detail(), kLongestDetail));
  if (said.has_kernels()) trial.set_kernels(OneLine(said.kernels(), kLongestName));
  v1::Device& device = *trial.mutable_device() = said.device();
  device.set_name(OneLine(device.name(), kLongestName));
  if (device.has_pci()) device.set_pci(OneLine(device.pci(), kLongestName));
  if (device.has_gfx()) device.set_gfx(OneLine(device.gfx(), kLongestName));
  return trial;
}

}  // namespace

bool Transcript::Take(const std::string& line) {
  if (!IsReportLine(line)) return false;
  const auto report = ParseReport(line);
  if (!report) {
    // The malformed line may have been a measurement. An empty one in its place keeps the trial
    // from passing.
    if (measurements_.size() <= kMostMeasurements) measurements_.emplace_back();
    return false;
  }
  if (report->has_runtime()) {
    v1::Runtime& runtime = *run_.mutable_runtime();
    if (report->runtime().has_version())
      runtime.set_version(OneLine(report->runtime().version(), kLongestName));
  } else if (report->has_kernel_cache()) {
    v1::KernelCache& cache = *run_.mutable_kernel_cache();
    cache.set_hits(cache.hits() + report->kernel_cache().hits());
    cache.set_compiled(cache.compiled() + report->kernel_cache().compiled());
    cache.set_failures(cache.failures() + report->kernel_cache().failures());
  } else if (report->has_begin() && unfinished_.size() < kMostTrials) {
    Begin(Cleaned(report->begin()));
  } else if (report->has_measurement() && measurements_.size() <= kMostMeasurements) {
    measurements_.push_back(report->measurement());
  } else if (report->has_trial() && ++ended_ <= kMostTrials) {
    End(Cleaned(report->trial()));
  }
  return true;
}

void Transcript::Begin(v1::Trial trial) {
  unfinished_.emplace_back(std::move(trial), Clock::now());
}

bool Transcript::HasBegun(string_view name) const {
  return std::ranges::any_of(unfinished_,
                             [&](const auto& each) { return each.first.name() == name; });
}

void Transcript::End(v1::Trial trial) {
  const auto begun = std::ranges::find_if(unfinished_, [&](const auto& each) {
    return each.first.name() == trial.name() && SameDevice(each.first.device(), trial.device());
  });
  if (begun != unfinished_.end()) {
    trial.set_seconds(std::chrono::duration<double>(Clock::now() - begun->second).count());
    unfinished_.erase(begun);
  }
  for (v1::Measurement& measurement : std::exchange(measurements_, {})) {
    if (trial.outcome() != v1::PROBE_OUTCOME_PASS) break;
    measurement.set_name(OneLine(measurement.name(), kLongestName));
    measurement.set_unit(OneLine(measurement.unit(), kLongestName));
    if (trial.measurements().size() < int{kMostMeasurements} && SummarizeSamples(measurement)) {
      *trial.add_measurements() = std::move(measurement);
      continue;
    }
    trial.clear_measurements();
    trial.set_outcome(v1::PROBE_OUTCOME_ERROR);
    trial.set_detail(StrCat("its measurement `", measurement.name(),
                            "` is unusable: there may be up to ", kMostMeasurements,
                            ", each with samples that are finite and above 0"));
  }
  on_end_(std::move(trial));
}

void Transcript::Abort(v1::ProbeOutcome outcome, const std::string& detail) {
  const size_t count = unfinished_.size();
  while (!unfinished_.empty()) {
    v1::Trial trial = unfinished_.front().first;
    trial.set_outcome(outcome);
    trial.set_detail(
        StrCat(detail, count > 1 && outcome != v1::PROBE_OUTCOME_SKIPPED
                           ? StrCat("; any of the ", count, " at work may be the cause")
                           : ""));
    End(std::move(trial));
  }
}

}  // namespace mlstack::probes
