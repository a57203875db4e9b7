#pragma once

#include <vector>

#include "daemon/service/wiring.h"

namespace mlstack {

// Runs the checks of the generation's GPU runtime and of the components `ids`, each in a worker
// that can reach the GPUs, and publishes each result. A `known` result stands if nothing that it
// depends on has changed. The error is for a check that could not be run at all.
StatusOr<std::vector<v1::CheckResult>> RunChecks(Context& context, const Catalog& catalog,
                                                 const v1::Generation& generation,
                                                 const Strings& ids, Job& job,
                                                 const std::vector<v1::CheckResult>& known = {});

// The first failed check, as an error with `hint`.
Status FirstFailure(const std::vector<v1::CheckResult>& results, string_view hint);

}  // namespace mlstack
