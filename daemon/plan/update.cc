#include "daemon/plan/update.h"

#include <set>

#include "common/json.h"
#include "common/packaging/requirement.h"
#include "daemon/plan/components.h"

namespace mlstack {
namespace {

const char* StepName(Step step) {
  constexpr std::array kNames = {"another file of the same version",
                                 "a patch release",
                                 "another build",
                                 "a pre-release",
                                 "a minor release",
                                 "a major release",
                                 "a downgrade"};
  return kNames.at(static_cast<size_t>(step));
}

// "" if there is nothing against it.
std::string WhyGuarded(const UpdateFacts& facts, const v1::UpdateItem& item) {
  if (item.has_failure()) return "it failed here before";
  const Step own = StepBetween(item.from(), item.to());
  if (own > Step::kPatch) return StepName(own);
  for (const v1::PackageChange& change : item.changes()) {
    const Step step = change.has_from() && change.has_to() ? StepBetween(change.from(), change.to())
                                                           : Step::kPatch;
    if (step != Step::kPatch) return StrCat(change.name(), " moves too: ", StepName(step));
  }
  if (facts.core) return "it moves the PyTorch set";
  return item.tier() == v1::TIER_VALIDATED
             ? ""
             : StrCat("a patch release, but the component is ", Word(item.tier()));
}

}  // namespace

v1::Generation Loosened(const Catalog& catalog, v1::Generation previous, const Freedom& freedom) {
  auto& packages = *previous.mutable_packages();
  const auto moves = [&](const v1::Package& package) {
    return MatchesAny(package.name(), catalog.packages().core())
               ? freedom.core
               : Contains(freedom.packages, package.name());
  };
  packages.erase(std::remove_if(packages.begin(), packages.end(), moves), packages.end());
  if (freedom.core) previous.mutable_recipe()->clear_pins();
  return previous;
}

Strings OwnPackages(const Catalog& catalog, const v1::Generation& generation,
                    const v1::InstalledComponent& component) {
  Strings names;
  for (const auto* list : {&component.requirements(), &component.recommends()}) {
    for (const std::string& requirement : *list) names.push_back(RequiredName(requirement));
  }
  if (const v1::Package* main = MainPackage(catalog, component, generation.packages()))
    names.push_back(main->name());
  return names;
}

Strings KeysReached(const v1::Generation& generation, const std::string& id, Strings also) {
  Strings components = {id};
  for (size_t i = 0; i < components.size(); ++i) {
    const v1::InstalledComponent* component = FindInstalled(generation.recipe(), components[i]);
    if (component == nullptr) continue;
    for (const std::string& name : OwnPackages({}, generation, *component)) also.push_back(name);
    for (const std::string& next : component->depends()) {
      if (!Contains(components, next)) components.push_back(next);
    }
  }
  std::multimap<std::string, std::string> needs;
  for (const v1::Package& package : generation.packages()) {
    for (const std::string& needer : package.required_by()) needs.emplace(needer, package.name());
  }
  // The pins bring torch its kernels.
  const auto& pins = generation.recipe().pins();
  for (const std::string& pin : pins) needs.emplace(RequiredName(pins[0]), RequiredName(pin));
  std::set<std::string> reached;
  for (size_t i = 0; i < also.size(); ++i) {
    if (!reached.insert(also[i]).second) continue;
    for (auto [next, end] = needs.equal_range(also[i]); next != end; ++next)
      also.push_back(next->second);
  }
  Strings keys;
  for (const v1::Package& package : generation.packages()) {
    if (reached.contains(package.name())) keys.push_back(package.store_key());
  }
  return keys;
}

std::map<std::string, std::string> PinnedVersions(const Catalog& catalog,
                                                  const v1::Generation& generation,
                                                  const Strings& pins) {
  std::map<std::string, std::string> versions;
  for (const v1::InstalledComponent& component : generation.recipe().components()) {
    const v1::Package* main = MainPackage(catalog, component, generation.packages());
    if (main != nullptr && Contains(pins, component.id())) {
      versions[component.id()] = StrCat(main->name(), "==", main->version());
    }
  }
  return versions;
}

Status CheckPins(const Catalog& catalog, const v1::Generation& previous, const Strings& pins,
                 const v1::Plan& plan) {
  for (const auto& [id, exact] : PinnedVersions(catalog, previous, pins)) {
    const auto next = std::ranges::find(plan.packages(), RequiredName(exact), &v1::Package::name);
    if (FindInstalled(plan.recipe(), id) == nullptr || next == plan.packages().end() ||
        StrCat(next->name(), "==", next->version()) == exact) {
      continue;
    }
    return Failure(
        Reason::kRefused,
        StrCat("refused: ", id, " is pinned to ", exact, ", and this needs ", next->version()),
        StrCat("run `mlstack unpin ", id, "` first"));
  }
  return absl::OkStatus();
}

Step StepBetween(const std::string& from, const std::string& to) {
  const auto before = Version::Parse(from);
  const auto after = Version::Parse(to);
  if (!before || !after) return from == to ? Step::kNone : Step::kMajor;
  if (*after == *before) return Step::kNone;
  // A local part names a build, and says nothing of which is newer.
  const auto without_local = [](const std::string& text) {
    return *Version::Parse(text.substr(0, text.find('+')));
  };
  if (without_local(to) < without_local(from)) return Step::kDowngrade;
  const auto head = [](const Version& version) {
    const std::string text = version.ToString();
    return text.substr(0, text.find_first_not_of("0123456789!"));
  };
  if (head(*before) != head(*after)) return Step::kMajor;
  if (before->Series() != after->Series()) return Step::kMinor;
  if (after->IsPrerelease()) return Step::kPrerelease;
  return before->Local() != after->Local() ? Step::kBuild : Step::kPatch;
}

void Classify(const UpdateFacts& facts, const v1::UpdateRequest& request, v1::UpdateItem& item) {
  if (!facts.pinned.empty()) {
    item.set_risk(v1::RISK_BLOCKED);
    item.set_reason(
        StrCat(facts.pinned, " is pinned; `mlstack unpin ", facts.pinned, "` frees it"));
    return;
  }
  const std::string against = WhyGuarded(facts, item);
  item.set_risk(against.empty() ? v1::RISK_SAFE : v1::RISK_GUARDED);
  item.set_reason(against.empty() ? "a patch release of a validated component" : against);
  const bool experimental = item.tier() == v1::TIER_EXPERIMENTAL;
  if (facts.named) {
    item.set_selected(true);
  } else if (facts.core && !request.unseal()) {
    absl::StrAppend(item.mutable_reason(), "; sealed, so name it or give --unseal");
  } else if (experimental && !request.include_experimental()) {
    absl::StrAppend(item.mutable_reason(), "; name it or give --include-experimental");
  } else if (request.all_safe()) {
    item.set_selected(against.empty() || (experimental && !item.has_failure()));
  } else {
    item.set_selected(request.components().empty());
  }
}

bool IsPending(const v1::UpdateItem& item, const v1::Generation& active) {
  return item.risk() != v1::RISK_BLOCKED &&
         FindInstalled(active.recipe(), item.component()) != nullptr &&
         std::ranges::any_of(item.changes(), [&](const v1::PackageChange& change) {
           const auto now = std::ranges::find(active.packages(), change.name(), &v1::Package::name);
           const bool is_main = change.from() == item.from() && change.to() == item.to();
           return (is_main || item.from() == item.to()) && change.from() != change.to() &&
                  (now == active.packages().end() ? "" : now->version()) == change.from();
         });
}

}  // namespace mlstack
