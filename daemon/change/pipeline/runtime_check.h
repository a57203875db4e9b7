// Checks that a generation's HIP runtime works on the GPUs, before its components are checked.
#pragma once

#include <optional>

#include "daemon/jobs/job.h"
#include "daemon/probes/prober.h"
#include "daemon/probes/subject.h"

namespace mlstack::change {

// Takes the place of a component's id in this check's result.
inline constexpr char kRuntimeCheck[] = "hip-runtime";

// Returns the generation's own HIP runtime and the GPUs that it was built for. Returns nothing if
// it has no runtime, or none of those GPUs is here.
std::optional<probes::Subject> RuntimeToCheck(const Catalog& catalog,
                                              const v1::Generation& generation,
                                              const health::Inventory& inventory);

// Runs the probes of `diag` level 1. A failure does not count against the GPU's health, since a new
// runtime is the likelier culprit.
StatusOr<v1::CheckResult> CheckRuntime(probes::Prober& prober, const probes::Subject& subject,
                                       jobs::Job& job);

}  // namespace mlstack::change
