// Helps to read the catalog's kernel_fault rules, which recognize GPU faults in the kernel log.
#pragma once

#include <absl/strings/str_split.h>

#include "common/base/text.h"
#include "mlstack/internal/catalog.pb.h"

namespace mlstack::catalog {

// Returns the ids of the faults that `rule` ends, from its comma-separated `ends` key.
inline Strings FaultsEndedBy(const catalog::KernelFault& rule) {
  Strings ids;
  for (const string_view id : absl::StrSplit(rule.ends(), ',')) ids.push_back(Folded(id));
  return ids;
}

}  // namespace mlstack::catalog
