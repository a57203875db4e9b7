#include "daemon/plan/release_set.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <set>
#include <tuple>

#include "common/python/requirement.h"
#include "daemon/catalog/packages/candidates.h"

namespace mlstack::plan {
namespace {

const catalog::Layout& LayoutOf(const Catalog& catalog, const catalog::Channel& channel) {
  const catalog::Layout* layout = Find(catalog.layout(), channel.layout());
  return layout != nullptr ? *layout : catalog::Layout::default_instance();
}

bool HasFiles(const worker::Listings& listings, const std::string& name) {
  const worker::Listing* listing = Find(listings.by_name(), name);
  return listing != nullptr && !listing->files().empty();
}

struct Part {
  std::string name;
  // Whether the wheel holds the kernels for one GPU target.
  bool per_target = false;
};

template <typename Patterns>
std::vector<Part> Expand(const Catalog& catalog, const Patterns& patterns, const Strings& targets) {
  std::vector<Part> parts;
  for (const std::string& pattern : patterns) {
    if (!absl::StrContains(pattern, '{')) parts.push_back({.name = pattern});
    for (const std::string& gfx : absl::StrContains(pattern, '{') ? targets : Strings()) {
      const catalog::Target* target = Find(catalog.target(), gfx);
      const std::string family = target != nullptr ? target->family() : "";
      if (family.empty() && absl::StrContains(pattern, "{family}")) continue;
      parts.push_back(
          {.name = absl::StrReplaceAll(pattern, {{"{target}", gfx}, {"{family}", family}}),
           .per_target = absl::StrContains(pattern, "{target}")});
    }
  }
  return parts;
}

std::vector<Part> DeviceWheels(const Catalog& catalog, const catalog::Layout& layout,
                               const std::string& name, const Strings& targets) {
  const catalog::Names* patterns = Find(layout.device_wheels(), name);
  return patterns != nullptr ? Expand(catalog, patterns->names(), targets) : std::vector<Part>();
}

class Search {
 public:
  Search(const Catalog& catalog, const catalog::Channel& channel, const SetWanted& wanted,
         const KnownBad& known_bad, const worker::Listings& listings, const v1::Python& python)
      : catalog_(catalog),
        channel_(channel),
        layout_(LayoutOf(catalog, channel)),
        anchor_(catalog.packages().anchor()),
        wanted_(wanted),
        known_bad_(known_bad),
        listings_(listings),
        python_(python) {}

  SetSearch Run() {
    const bool rocm_only = wanted_.requirements.empty();
    const std::string leader = LeaderOf(catalog_, wanted_);
    std::vector<Version> versions = Ranked(leader);
    // Prefer a ROCm release that has a PyTorch build, so that adding PyTorch later need not move
    // ROCm.
    if (rocm_only) {
      std::ranges::stable_partition(versions, [&](const Version& version) {
        return HasBuildWithStamp(anchor_, version.ToString());
      });
    }
    SetSearch search;
    for (const Version& version : versions) {
      ReleaseSet set{.anchor = version, .stamp = Stamp(leader, version)};
      std::string flaw = rocm_only ? CompleteRocm(leader, set) : Complete(set);
      if (flaw.empty()) flaw = MissingRocmBuild(set);
      if (flaw.empty()) {
        search.found = std::move(set);
        break;
      }
      search.skipped.push_back(StrCat(leader, " ", version.ToString(), ": ", flaw));
    }
    return search;
  }

  std::vector<ReleaseSet> RunForEachVersion(const Strings& optional) {
    std::map<Version, ReleaseSet, std::greater<>> sets;
    for (const Version& version : Ranked(anchor_)) {
      ReleaseSet set{.anchor = version, .stamp = Stamp(anchor_, version)};
      const bool unwanted = version.IsPrerelease() && !channel_.prereleases();
      if (unwanted || sets.contains(version.WithoutLocal()) || !Complete(set).empty()) continue;
      for (const std::string& name : optional)
        std::ranges::move(Join(version, name).value_or(Strings()),
                          std::back_inserter(set.exact_versions));
      sets.emplace(version.WithoutLocal(), std::move(set));
    }
    std::vector<ReleaseSet> found;
    found.reserve(sets.size());
    for (auto& [version, set] : sets) found.push_back(std::move(set));
    return found;
  }

  StatusOr<Strings> Join(const Version& anchor, const std::string& name) {
    ReleaseSet set{.anchor = anchor, .stamp = StampOf(anchor, false)};
    // If a ROCm index has only builds without a stamp, those are for the CPU.
    if (!set.stamp.empty() && !HasBuildWithStamp(name, set.stamp))
      return Failure(Reason::kNotFound, StrCat("no ", name, " built for ROCm ", set.stamp));
    if (!AddMember(name, set).empty())
      return Failure(Reason::kNotFound, StrCat("no usable ", name, " that pairs with it"));
    return set.exact_versions;
  }

 private:
  bool IsListed(const std::string& name) const { return HasFiles(listings_, name); }

  // The versions that this Python can install, newest first.
  const std::vector<Version>& Versions(const std::string& name) {
    const auto [place, added] = versions_.try_emplace(name);
    if (added && IsListed(name)) {
      for (const catalog::Candidate& candidate :
           catalog::Candidates(name, listings_.by_name().at(name), python_)) {
        if (!candidate.file.yanked()) place->second.push_back(candidate.version);
      }
    }
    return place->second;
  }

  bool IsWanted(const std::string& name, const Version& version) const {
    const auto allows = [&](const std::string& text) {
      const auto requirement = Requirement::Parse(text);
      return !requirement || requirement->name != name || requirement->specifier.Allows(version);
    };
    return std::ranges::all_of(wanted_.requirements, allows) &&
           std::ranges::all_of(wanted_.rocm_requirements, allows);
  }

  std::string Stamp(const std::string& name, const Version& version) const {
    return StampOf(version, IsRocmPackage(catalog_, name));
  }

  bool HasBuildWithStamp(const std::string& name, const std::string& stamp) {
    return std::ranges::any_of(
        Versions(name), [&](const Version& version) { return Stamp(name, version) == stamp; });
  }

  // Every version of the package within bounds, whichever Python it is for, best first.
  std::vector<Version> Ranked(const std::string& name) const {
    std::set<Version> all;
    if (IsListed(name)) {
      for (const worker::IndexFile& file : listings_.by_name().at(name).files()) {
        const auto parsed = catalog::FileName::Parse(file.filename(), name);
        if (parsed && !file.yanked()) all.insert(parsed->version);
      }
    }
    std::vector<std::tuple<bool, bool, std::optional<Version>, Version>> ranked;
    for (const Version& version : all) {
      const std::string text = Stamp(name, version);
      const bool in_bounds = channel_.stamps().empty() || Satisfies(text, channel_.stamps());
      const bool other_stamp = !wanted_.stamp.empty() && text != wanted_.stamp;
      if (!in_bounds || other_stamp || !IsWanted(name, version)) continue;
      const auto stamp = Version::Parse(text);
      const bool prerelease = version.IsPrerelease() || (stamp && stamp->IsPrerelease());
      // If the channel has no `stamps` range, prefer builds for the ROCm version that it declares.
      const bool declared =
          channel_.stamps().empty() && Satisfies(text, StrCat("==", channel_.rocm(), ".*"));
      ranked.emplace_back(declared, channel_.prereleases() || !prerelease, stamp, version);
    }
    std::ranges::sort(ranked, std::greater<>());
    std::vector<Version> versions;
    versions.reserve(ranked.size());
    for (const auto& entry : ranked) versions.push_back(std::get<Version>(entry));
    return versions;
  }

  // Complete and the Add functions add exact versions to the set. They return what is missing or
  // bad, or "" on success.

  std::string Complete(ReleaseSet& set) {
    std::string flaw = AddPackage(anchor_, set.anchor, set);
    const auto stamp = Version::Parse(set.stamp);
    for (const Part& part : Expand(catalog_, layout_.runtime(), wanted_.targets)) {
      if (flaw.empty() && stamp) flaw = AddPart(part, *stamp, part.per_target, set);
    }
    for (const std::string& name : layout_.companions()) {
      if (flaw.empty() && IsListed(name) && SameStamp(name, set).empty()) {
        flaw = StrCat("no ", name, " of the same build");
      }
    }
    std::set<std::string> members;
    for (const std::string& text : wanted_.requirements) members.insert(RequiredName(text));
    for (const std::string& name : members) {
      if (flaw.empty() && name != anchor_) flaw = AddMember(name, set);
    }
    return flaw;
  }

  // The resolver is offered only this stamp, so ROCm's packages need no exact versions.
  std::string CompleteRocm(const std::string& leader, const ReleaseSet& set) {
    std::string flaw = Flaw(leader, set.anchor, set);
    for (const Part& part : Expand(catalog_, layout_.runtime(), wanted_.targets)) {
      if (flaw.empty() && IsListed(part.name)) flaw = Flaw(part.name, set.anchor, set);
    }
    return flaw;
  }

  // MIGraphX has an index of its own, which can be behind ROCm's.
  std::string MissingRocmBuild(const ReleaseSet& set) {
    for (const std::string& text : set.stamp.empty() ? Strings() : wanted_.rocm_requirements) {
      const std::string name = RequiredName(text);
      const auto fits = [&](const Version& version) {
        return IsWanted(name, version) && Flaw(name, version, set).empty();
      };
      if (IsListed(name) && std::ranges::none_of(SameStamp(name, set), fits))
        return StrCat("no ", text, " for ROCm ", set.stamp, " and Python ", python_.version());
    }
    return "";
  }

  std::string Flaw(const std::string& name, const Version& version, const ReleaseSet& set) {
    if (const std::string bad = known_bad_.Against(name, version, set.stamp); !bad.empty()) {
      return StrCat("known to be bad: ", bad);
    }
    if (Contains(Versions(name), version)) return "";
    return StrCat("no ", name, " ", version.ToString(), " for Python ", python_.version());
  }

  // A part that the index does not list at all is skipped, unless it is `vital`.
  std::string AddPart(const Part& part, const Version& version, bool vital, ReleaseSet& set) {
    if (!vital && !IsListed(part.name)) return "";
    std::string flaw = Flaw(part.name, version, set);
    // uv only warns about an extra that does not exist, so the kernels are also asked for by name.
    if (part.per_target) set.exact_versions.push_back(StrCat(part.name, "==", version.ToString()));
    return flaw;
  }

  std::string AddPackage(const std::string& name, const Version& version, ReleaseSet& set) {
    const std::vector<Part> parts = DeviceWheels(catalog_, layout_, name, wanted_.targets);
    Strings extras;
    for (const std::string& gfx : parts.empty() ? Strings() : wanted_.targets) {
      extras.push_back(absl::StrReplaceAll(layout_.device_extra(), {{"{target}", gfx}}));
    }
    const std::string brackets = extras.empty() ? "" : StrCat("[", absl::StrJoin(extras, ","), "]");
    set.exact_versions.push_back(StrCat(name, brackets, "==", version.ToString()));
    std::string flaw = Flaw(name, version, set);
    for (const Part& part : parts) {
      if (flaw.empty()) flaw = AddPart(part, version, part.per_target && name == anchor_, set);
    }
    return flaw;
  }

  std::string AddMember(const std::string& name, ReleaseSet& set) {
    const catalog::Pairing* pairing = Find(catalog_.packages().pairs(), name);
    const std::string* pair =
        pairing != nullptr ? Find(pairing->with_anchor(), set.anchor.Series()) : nullptr;
    std::string first_flaw;
    for (const Version& version : SameStamp(name, set)) {
      if (!IsWanted(name, version) || (pair != nullptr && !Satisfies(version.ToString(), *pair))) {
        continue;
      }
      ReleaseSet attempt = set;
      const std::string flaw = AddPackage(name, version, attempt);
      if (flaw.empty()) {
        set = std::move(attempt);
        return "";
      }
      if (first_flaw.empty()) first_flaw = flaw;
    }
    return first_flaw.empty() ? StrCat("no ", name, " that goes with it") : first_flaw;
  }

  // Returns the versions with the set's stamp, or all if none has a stamp. Where some builds have a
  // stamp, those without one are for the CPU.
  std::vector<Version> SameStamp(const std::string& name, const ReleaseSet& set) {
    std::vector<Version> versions = Versions(name);
    const auto stamped = [&](const Version& version) { return !Stamp(name, version).empty(); };
    if (std::ranges::any_of(versions, stamped)) {
      std::erase_if(versions, [&](const Version& v) { return Stamp(name, v) != set.stamp; });
    }
    return versions;
  }

  const Catalog& catalog_;
  const catalog::Channel& channel_;
  const catalog::Layout& layout_;
  const std::string& anchor_;
  const SetWanted& wanted_;
  const KnownBad& known_bad_;
  const worker::Listings& listings_;
  const v1::Python& python_;
  std::map<std::string, std::vector<Version>> versions_;
};

}  // namespace

std::string LeaderOf(const Catalog& catalog, const SetWanted& wanted) {
  if (!wanted.requirements.empty()) return catalog.packages().anchor();
  for (const std::string& text : wanted.rocm_requirements) {
    if (IsRocmPackage(catalog, RequiredName(text))) return RequiredName(text);
  }
  return "";
}

bool IsOptionalMember(const Catalog& catalog, const std::string& name) {
  const catalog::Pairing* pairing = Find(catalog.packages().pairs(), name);
  return pairing != nullptr && pairing->optional();
}

Strings MemberNames(const Catalog& catalog, const catalog::Channel& channel,
                    const std::string& name, const Strings& targets) {
  Strings names = {name};
  for (const Part& part : DeviceWheels(catalog, LayoutOf(catalog, channel), name, targets))
    names.push_back(part.name);
  return names;
}

Strings SetNames(const Catalog& catalog, const catalog::Channel& channel, const SetWanted& wanted) {
  const catalog::Layout& layout = LayoutOf(catalog, channel);
  std::set<std::string> names(layout.companions().begin(), layout.companions().end());
  for (const Part& part : Expand(catalog, layout.runtime(), wanted.targets))
    names.insert(part.name);
  for (const std::string& requirement : wanted.rocm_requirements)
    names.insert(RequiredName(requirement));
  Strings members = wanted.requirements;
  // List torch even for a stack without it, since its pages show the layout and the releases to
  // prefer.
  members.push_back(catalog.packages().anchor());
  for (const std::string& requirement : members) {
    const Strings own = MemberNames(catalog, channel, RequiredName(requirement), wanted.targets);
    names.insert(own.begin(), own.end());
  }
  return ToStrings(names);
}

SetSearch FindReleaseSet(const Catalog& catalog, const catalog::Channel& channel,
                         const SetWanted& wanted, const KnownBad& known_bad,
                         const worker::Listings& listings, const v1::Python& python) {
  return Search(catalog, channel, wanted, known_bad, listings, python).Run();
}

std::vector<ReleaseSet> ListReleaseSets(const Catalog& catalog, const catalog::Channel& channel,
                                        const SetWanted& wanted, const KnownBad& known_bad,
                                        const worker::Listings& listings, const v1::Python& python,
                                        const Strings& optional) {
  return Search(catalog, channel, wanted, known_bad, listings, python).RunForEachVersion(optional);
}

StatusOr<Strings> FindOptionalMember(const Catalog& catalog, const catalog::Channel& channel,
                                     const SetWanted& wanted, const KnownBad& known_bad,
                                     const worker::Listings& listings, const v1::Python& python,
                                     const Version& anchor, const std::string& name) {
  return Search(catalog, channel, wanted, known_bad, listings, python).Join(anchor, name);
}

bool ListsDeviceWheels(const Catalog& catalog, const catalog::Channel& channel,
                       const SetWanted& wanted, const worker::Listings& listings) {
  return std::ranges::any_of(DeviceWheels(catalog, LayoutOf(catalog, channel),
                                          catalog.packages().anchor(), wanted.targets),
                             [&](const Part& part) { return HasFiles(listings, part.name); });
}

Strings StampVersioned(const catalog::Layout& layout) {
  Strings patterns;
  for (const std::string& pattern : layout.runtime()) {
    patterns.push_back(absl::StrReplaceAll(pattern, {{"{target}", "*"}, {"{family}", "*"}}));
  }
  return patterns;
}

bool IsRocmPackage(const Catalog& catalog, const std::string& name) {
  return std::any_of(catalog.layout().begin(), catalog.layout().end(), [&](const auto& entry) {
    return MatchesAny(name, StampVersioned(entry.second));
  });
}

std::string InstalledRocmStamp(const Catalog& catalog, const v1::Generation& generation) {
  if (!generation.recipe().has_rocm()) return "";
  for (const v1::Package& package : generation.packages()) {
    if (IsRocmPackage(catalog, package.name())) return package.version();
  }
  return "";
}

}  // namespace mlstack::plan
