// Python package names, requirements and wheel metadata, and the ROCm release named in a version.
#pragma once

#include <optional>
#include <string>

#include "common/base/text.h"
#include "common/python/version.h"

namespace mlstack {

// Normalizes a package name by PEP 503: "Foo_Bar" becomes "foo-bar".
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

  // As NormalName returns it.
  std::string name;
  Specifier specifier;
};

// The normalized name in a requirement, or "" if it cannot be read.
std::string RequiredName(string_view requirement);

// The values of one header in a wheel's METADATA.
Strings MetadataValues(string_view metadata, string_view header);

// Returns a version's stamp, which is the ROCm release that the package was built for: 10.1.0 in
// "2.14.0+rocm10.1.0". Returns "" if there is none. Set `version_is_stamp` for ROCm's own packages,
// whose whole version is the stamp.
std::string StampOf(const Version& version, bool version_is_stamp);

}  // namespace mlstack
