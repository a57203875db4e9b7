#pragma once

#include <optional>

#include "daemon/probes/runner.h"

namespace mlstack {

// Benchmarks the active generation and a new one, and refuses the new one if it is slower.
class SpeedGate {
 public:
  SpeedGate(Context& context, Job& job, uint32_t max_slowdown_percent)
      : context_(context), job_(job), most_(max_slowdown_percent) {}

  // It leaves the comparison in the job's result.
  Status Vet(const Catalog& catalog, const v1::Generation& previous, const v1::Generation& next);
  // Stores the results of the last that were vetted, once the new one is active.
  void Keep();

 private:
  StatusOr<v1::Run> Measure(const Catalog& catalog, const Subject& subject, const Strings& names);
  // Those of the `suspects` that are slower once more.
  StatusOr<std::vector<v1::Contrast>> Retry(const Catalog& catalog, const Subject& before,
                                            const Subject& after,
                                            const std::vector<v1::Contrast>& suspects);

  Context& context_;
  Job& job_;
  const uint32_t most_;
  std::vector<v1::Run> runs_;
};

}  // namespace mlstack
