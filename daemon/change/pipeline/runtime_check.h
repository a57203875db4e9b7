#pragma once

#include <optional>

#include "daemon/probes/subject.h"
#include "daemon/service/wiring.h"

namespace mlstack {

// What stands for a component's id in the result.
inline constexpr char kRuntimeCheck[] = "hip-runtime";

// The generation's own runtime with the GPUs that it was built for, if it has one and any is here.
std::optional<Subject> RuntimeToCheck(const Catalog& catalog, const v1::Generation& generation,
                                      const Inventory& inventory);

// Level 1 of the diagnostics. It does not feed the GPUs' health, since a new runtime is the
// likelier culprit.
StatusOr<v1::CheckResult> CheckRuntime(Context& context, const Subject& subject, Job& job);

}  // namespace mlstack
