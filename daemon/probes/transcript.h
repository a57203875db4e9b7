// Parses the output of one probe or workload into trials. That process runs downloaded code, so its
// output is not trusted: text is made printable, sizes are bounded, and statistics are computed
// here.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

class Transcript {
 public:
  // `run` gets the runtime and the cache's counters, and `on_end` each trial.
  Transcript(v1::Run& run, std::function<void(v1::Trial)> on_end)
      : run_(run), on_end_(std::move(on_end)) {}

  // Takes one line. Returns false if it is ordinary output and not a valid report.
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
