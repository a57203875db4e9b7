// Benchmarks the active generation and a new one, and refuses the new one if it is slower. This is
// `mlstack update --bench`.
#pragma once

#include <optional>

#include "daemon/jobs/job.h"
#include "daemon/probes/prober.h"
#include "daemon/probes/run_store.h"
#include "daemon/probes/runner.h"

namespace mlstack::change {

class SpeedGate {
 public:
  SpeedGate(probes::Prober& prober, probes::RunStore& run_store, jobs::Job& job,
            uint32_t max_slowdown_percent)
      : prober_(prober), run_store_(run_store), job_(job), most_(max_slowdown_percent) {}

  // Fails if `next` is too much slower than `previous`. Puts the comparison into the job's result.
  Status Vet(const Catalog& catalog, const v1::Generation& previous, const v1::Generation& next);
  // Stores the runs of the last call to Vet. Call this once the new generation is active.
  void Keep();

 private:
  StatusOr<v1::Run> Measure(const Catalog& catalog, const probes::Subject& subject,
                            const Strings& names);
  // Measures the `suspects` again, and returns those that are still slower.
  StatusOr<std::vector<v1::Contrast>> Retry(const Catalog& catalog, const probes::Subject& before,
                                            const probes::Subject& after,
                                            const std::vector<v1::Contrast>& suspects);

  probes::Prober& prober_;
  probes::RunStore& run_store_;
  jobs::Job& job_;
  const uint32_t most_;
  std::vector<v1::Run> runs_;
};

}  // namespace mlstack::change
