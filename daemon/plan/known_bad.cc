#include "daemon/plan/known_bad.h"

namespace mlstack::plan {

KnownBad::KnownBad(const Catalog& catalog, const v1::Recipe& recipe, bool wsl) {
  for (const std::string& id : SortedKeys(catalog.known_bad())) {
    const catalog::KnownBad& rule = catalog.known_bad().at(id);
    const bool on_our_gpus =
        rule.targets().empty() || std::ranges::any_of(recipe.gpus(), [&](const auto& gpu) {
          return gpu.used() && Contains(rule.targets(), gpu.gfx());
        });
    if (on_our_gpus && (wsl || !rule.wsl_only())) rules_.push_back(rule);
  }
}

Strings KnownBad::Reasons(bool warn_only, const std::string& name, const Version& version,
                          const std::string& stamp) const {
  Strings reasons;
  for (const catalog::KnownBad& rule : rules_) {
    const bool matches =
        rule.package().empty()
            ? Satisfies(stamp, rule.stamps())
            : rule.package() == name && Satisfies(version.ToString(), rule.versions());
    if (matches && rule.warn_only() == warn_only) reasons.push_back(rule.reason());
  }
  return reasons;
}

std::string KnownBad::Against(const std::string& name, const Version& version,
                              const std::string& stamp) const {
  return absl::StrJoin(Reasons(false, name, version, stamp), "; ");
}

Strings KnownBad::Warnings(const std::string& name, const Version& version,
                           const std::string& stamp) const {
  return Reasons(true, name, version, stamp);
}

Strings KnownBad::Excluded() const {
  Strings excluded;
  for (const catalog::KnownBad& rule : rules_) {
    if (!rule.package().empty() && !rule.warn_only()) {
      excluded.push_back(rule.package() + rule.versions());
    }
  }
  return excluded;
}

}  // namespace mlstack::plan
