// Runs checks: the scripts, one for each component, that show that it works on this machine's GPUs.
#pragma once

#include <vector>

#include "daemon/jobs/job.h"
#include "daemon/probes/prober.h"
#include "daemon/store/database.h"

namespace mlstack::change {

class Checker {
 public:
  Checker(jobs::Workers& workers, health::Scanner& scanner, probes::Prober& prober,
          store::Database& database)
      : workers_(workers), scanner_(scanner), prober_(prober), database_(database) {}

  // Runs the checks of the generation's HIP runtime and of the components `ids`, each in a worker
  // that can reach the GPUs, and publishes each result. A `known` result is reused if nothing that
  // it depends on has changed. A check that fails is a result; an error means that a check could
  // not be run at all.
  StatusOr<std::vector<v1::CheckResult>> Run(const Catalog& catalog,
                                             const v1::Generation& generation, const Strings& ids,
                                             jobs::Job& job,
                                             const std::vector<v1::CheckResult>& known = {});

 private:
  jobs::Workers& workers_;
  health::Scanner& scanner_;
  probes::Prober& prober_;
  store::Database& database_;
};

// Returns the first failed check as an error with `hint`, or OK if none failed.
Status FirstFailure(const std::vector<v1::CheckResult>& results, string_view hint);

}  // namespace mlstack::change
