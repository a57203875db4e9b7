#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack {

// A version of a Python package (PEP 440).
class Version {
 public:
  static std::optional<Version> Parse(string_view text);

  // The normal form.
  std::string ToString() const;
  // The first two numbers, such as "2.14".
  std::string Series() const;
  // What follows the plus sign.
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

// Clauses such as ">=2.4,<3". The empty one allows everything. Whether a pre-release is wanted is
// the caller's decision.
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

// False if the version cannot be read. A specifier that cannot be read allows everything, as it
// does for pip and uv when an index holds one.
bool Satisfies(string_view version, string_view specifier);

}  // namespace mlstack
