#pragma once

#include <optional>
#include <string>

#include "common/base/text.h"
#include "common/python/version.h"

namespace mlstack {

// "Foo_Bar" is "foo-bar" (PEP 503).
std::string NormalName(string_view name);

// Whether a normalized name matches a pattern such as "rocm*".
bool NameMatches(const std::string& name, string_view pattern);
template <typename Range>
bool MatchesAny(const std::string& name, const Range& patterns) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return NameMatches(name, pattern); });
}

// One line such as `torch[device-gfx1100]>=2.4; sys_platform == "linux"` (PEP 508).
struct Requirement {
  // Refuses URLs, paths, options and line breaks, so a parsed line is safe in a requirements file.
  static std::optional<Requirement> Parse(string_view text);

  // Normalized.
  std::string name;
  Specifier specifier;
};

// The normalized name in a requirement, or "" if it cannot be read.
std::string RequiredName(string_view requirement);

// The values of one header in a wheel's METADATA.
Strings MetadataValues(string_view metadata, string_view header);

// The ROCm build stamp of a version: 10.1.0 in "2.14.0+rocm10.1.0", or the version itself for
// ROCm's own packages. Empty if it has none.
std::string StampOf(const Version& version, bool version_is_stamp);

}  // namespace mlstack
