#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Reads what one probe or workload prints. That process runs downloaded code, so nothing that it
// says is taken on trust: text is made printable, sizes are bounded, and figures are worked out
// here.
class Transcript {
 public:
  // `run` gets the runtime and the cache's counters, and `on_end` each trial.
  Transcript(v1::Run& run, std::function<void(v1::Trial)> on_end)
      : run_(run), on_end_(std::move(on_end)) {}

  // False if the line is no event, but ordinary output.
  bool Take(const std::string& line);

  void Begin(v1::Trial trial);
  bool HasBegun(string_view name) const;
  bool has_unfinished() const { return !unfinished_.empty(); }
  // Ends the trials that have begun, for a process that is gone.
  void Abort(v1::ProbeOutcome outcome, const std::string& detail);

 private:
  using Clock = std::chrono::steady_clock;

  void End(v1::Trial trial);

  v1::Run& run_;
  const std::function<void(v1::Trial)> on_end_;
  std::vector<std::pair<v1::Trial, Clock::time_point>> unfinished_;
  std::vector<v1::Measurement> measurements_;
  size_t ended_ = 0;
};

}  // namespace mlstack::probes
