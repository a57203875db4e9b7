#pragma once

#include <absl/strings/str_split.h>

#include "common/base/text.h"
#include "mlstack/internal/catalog.pb.h"

namespace mlstack::catalog {

// The ids in a rule's `ends`, which separates them with commas.
inline Strings FaultsEndedBy(const catalog::KernelFault& rule) {
  Strings ids;
  for (const string_view id : absl::StrSplit(rule.ends(), ',')) ids.push_back(Folded(id));
  return ids;
}

}  // namespace mlstack::catalog
