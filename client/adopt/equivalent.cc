#include "client/adopt/equivalent.h"

#include <re2/re2.h>

#include <set>

#include "common/python/requirement.h"

namespace mlstack {
namespace {

// Returns the channel with the ROCm that torch was built for. Without one, the daemon chooses.
std::optional<std::string> ChannelLike(const Survey& survey, const v1::ComponentList& catalog) {
  const OldPackage* torch = Find(survey.packages, "torch");
  const auto version = Version::Parse(torch != nullptr ? torch->version : "");
  const std::string stamp = version ? StampOf(*version, false) : "";
  for (const v1::Channel& channel : catalog.channels()) {
    if (channel.has_rocm() && (stamp + ".").starts_with(channel.rocm() + ".")) return channel.id();
  }
  return std::nullopt;
}

// Adds the packages that no other package requires, since the user must have asked for those.
void AddOtherPackages(const Survey& survey, const v1::Rules& rules, std::set<std::string> covered,
                      v1::Adoption& adoption) {
  covered.insert({"pip", "setuptools", "wheel", "uv"});
  for (const auto& [name, package] : survey.packages)
    covered.insert(package.requires_names.begin(), package.requires_names.end());
  Strings for_cuda;
  Strings core;
  for (const auto& [name, package] : survey.packages) {
    if (covered.contains(name)) continue;
    if (MatchesAny(name, rules.core_packages())) {
      core.push_back(name);
    } else if (MatchesAny(name, rules.cuda_packages()) ||
               RE2::PartialMatch(package.version, R"(\+.*cu\d)")) {
      for_cuda.push_back(name);
    } else {
      adoption.add_other_packages(
          Printable(package.origin.value_or(StrCat(name, "==", package.version))));
    }
  }
  if (!for_cuda.empty())
    adoption.add_notices(Printable("left out, as builds for CUDA: " + Commas(for_cuda)));
  if (!core.empty())
    adoption.add_notices(
        Printable("left to the channel, since they must match its torch: " + Commas(core)));
}

}  // namespace

v1::Adoption Equivalent(const Survey& survey, const v1::ComponentList& catalog,
                        const v1::Rules& rules) {
  v1::Adoption adoption;
  for (const std::string& source : survey.sources) adoption.add_sources(Printable(source));
  for (const std::string& notice : survey.notices) adoption.add_notices(Printable(notice));
  std::map<std::string, std::string> unknown = survey.ids;
  std::map<std::string, std::string> shown_by;
  std::set<std::string> covered;
  for (const v1::Component& component : catalog.components()) {
    Strings names = ToStrings(component.aliases());
    names.push_back(component.id());
    for (const std::string& name : names) {
      if (const auto id = unknown.extract(name)) shown_by[component.id()] = id.mapped();
    }
    for (const auto& [name, package] : survey.packages) {
      if (!MatchesAny(name, component.found_by())) continue;
      shown_by.emplace(component.id(), StrCat(name, " ", package.version));
      covered.insert(name);
    }
    if (!shown_by.contains(component.id())) continue;
    for (const std::string& text : component.recommends()) covered.insert(RequiredName(text));
  }
  for (const v1::Component& component : catalog.components()) {
    // When two components conflict, the one that the old installer names wins.
    const bool yields = std::ranges::any_of(component.conflicts(), [&](const std::string& id) {
      return shown_by.contains(id) &&
             (survey.ids.contains(id) || !survey.ids.contains(component.id())) &&
             !component.found_by().empty();
    });
    if (!shown_by.contains(component.id()) || yields) continue;
    v1::NamedFact& found = *adoption.add_components();
    found.set_name(component.id());
    found.set_value(Printable(shown_by.at(component.id())));
  }
  if (!unknown.empty())
    adoption.add_notices(Printable("these have no component here: " + Commas(SortedKeys(unknown))));
  for (const std::string& folder : survey.user_data)
    adoption.add_notices(
        Printable(StrCat("your files in ", folder,
                         " stay there: link or move them to ~/.local/share/mlstack/apps")));
  if (const auto channel = ChannelLike(survey, catalog)) adoption.set_channel(*channel);
  AddOtherPackages(survey, rules, covered, adoption);
  return adoption;
}

}  // namespace mlstack
