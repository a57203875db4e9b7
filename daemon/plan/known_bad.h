// Applies the catalog's known-bad rules, which name package versions and ROCm releases to avoid.
#pragma once

#include <string>
#include <vector>

#include "common/python/version.h"
#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::plan {

// The rules that apply to one recipe's GPUs, on WSL or not.
class KnownBad {
 public:
  KnownBad(const Catalog& catalog, const v1::Recipe& recipe, bool wsl);

  // Returns why this version must be skipped, or "" if it may be used.
  std::string Against(const std::string& name, const Version& version,
                      const std::string& stamp) const;
  // Returns the reasons of the matching rules that only warn.
  Strings Warnings(const std::string& name, const Version& version, const std::string& stamp) const;
  // Returns requirements that match the versions to skip.
  Strings Excluded() const;

 private:
  Strings Reasons(bool warn_only, const std::string& name, const Version& version,
                  const std::string& stamp) const;

  std::vector<catalog::KnownBad> rules_;
};

}  // namespace mlstack::plan
