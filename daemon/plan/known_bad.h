#pragma once

#include <string>
#include <vector>

#include "common/python/version.h"
#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::plan {

// The catalog's known-bad rules that concern one machine.
class KnownBad {
 public:
  KnownBad(const Catalog& catalog, const v1::Recipe& recipe, bool wsl);

  // Why this version must be passed over, or "".
  std::string Against(const std::string& name, const Version& version,
                      const std::string& stamp) const;
  // The rules that only warn.
  Strings Warnings(const std::string& name, const Version& version, const std::string& stamp) const;
  // Requirements that match the versions to pass over.
  Strings Excluded() const;

 private:
  Strings Reasons(bool warn_only, const std::string& name, const Version& version,
                  const std::string& stamp) const;

  std::vector<catalog::KnownBad> rules_;
};

}  // namespace mlstack::plan
