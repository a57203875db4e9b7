#include "common/rocm/pci.h"

#include <re2/re2.h>

#include "common/base/text.h"

namespace mlstack {

std::optional<std::string> ParsePciAddress(string_view written) {
  static const RE2 kForm(R"((?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7]))");
  std::string domain;
  std::string rest;
  if (!RE2::FullMatch(Folded(written), kForm, &domain, &rest)) return std::nullopt;
  return StrCat(domain.empty() ? "0000" : domain, ":", rest);
}

}  // namespace mlstack
