// Formats the plan of `mlstack sync`.
#pragma once

#include <string>

#include "mlstack/v1/sync.pb.h"

namespace mlstack {

// With `in_full`, it lists every package and every warning.
std::string SyncPlanText(const v1::SyncResult& plan, bool in_full);

// Names the packages that the project needs and that AMD lacks, or returns "".
std::string UnavailableText(const v1::SyncResult& plan);

}  // namespace mlstack
