// Renders what changed as text: differences, updates, audits and garbage collections.
#pragma once

#include <string>

#include "mlstack/v1/upkeep.pb.h"

namespace mlstack {

// "1.0 -> 1.1", "+ 1.1" or "- 1.0".
std::string MoveText(const v1::PackageChange& change);
std::string DifferenceText(const v1::Difference& difference);
std::string UpdatesText(const v1::Updates& updates);
std::string AuditText(const v1::Audit& audit);
std::string CollectionText(const v1::Collection& collection, bool dry_run);

}  // namespace mlstack
