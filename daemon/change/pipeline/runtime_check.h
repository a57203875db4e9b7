#pragma once

#include <optional>

#include "daemon/jobs/job.h"
#include "daemon/probes/prober.h"
#include "daemon/probes/subject.h"

namespace mlstack::change {

// What stands for a component's id in the result.
inline constexpr char kRuntimeCheck[] = "hip-runtime";

// The generation's own runtime with the GPUs that it was built for, if it has one and any is here.
std::optional<probes::Subject> RuntimeToCheck(const Catalog& catalog,
                                              const v1::Generation& generation,
                                              const health::Inventory& inventory);

// Level 1 of the diagnostics. It does not feed the GPUs' health, since a new runtime is the
// likelier culprit.
StatusOr<v1::CheckResult> CheckRuntime(probes::Prober& prober, const probes::Subject& subject,
                                       jobs::Job& job);

}  // namespace mlstack::change
