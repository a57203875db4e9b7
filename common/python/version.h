// Parses and compares the versions of Python packages, and ranges of them (PEP 440).
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack {

class Version {
 public:
  static std::optional<Version> Parse(string_view text);

  // Returns PEP 440's normalized form.
  std::string ToString() const;
  // The first two numbers, such as "2.14".
  std::string Series() const;
  // Returns the local version, which follows the plus sign.
  std::string Local() const;
  Version WithoutLocal() const;
  uint64_t epoch() const { return epoch_; }
  // Returns a number of the release, where index 0 is the major one. A missing number counts as 0.
  uint64_t Number(size_t index) const { return index < release_.size() ? release_[index] : 0; }
  bool IsPrerelease() const { return pre_ || dev_; }

  std::weak_ordering operator<=>(const Version& other) const;
  bool operator==(const Version& other) const { return std::is_eq(*this <=> other); }

 private:
  friend class Specifier;

  std::weak_ordering CompareRelease(const Version& other) const;
  bool StartsWith(const Version& prefix, size_t length) const;

  uint64_t epoch_ = 0;
  std::vector<uint64_t> release_;
  std::optional<std::pair<std::string, uint64_t>> pre_;
  std::optional<uint64_t> post_;
  std::optional<uint64_t> dev_;
  Strings local_;
};

// A range of versions, such as ">=2.4,<3". An empty specifier allows every version. The caller must
// decide whether it wants pre-releases.
class Specifier {
 public:
  static std::optional<Specifier> Parse(string_view text);

  bool Allows(const Version& version) const;

 private:
  struct Clause {
    std::string op;
    Version version;
    bool wildcard = false;
  };
  static bool Meets(const Version& version, const Clause& clause);

  std::vector<Clause> clauses_;
};

// Whether the specifier allows the version. An invalid version gives false. An invalid specifier
// allows everything, as it does when pip or uv finds one in an index.
bool Satisfies(string_view version, string_view specifier);

}  // namespace mlstack
