#include "client/project/choose.h"

#include <re2/re2.h>

#include "common/python/version.h"

namespace mlstack::project {
namespace {

using Candidates = std::vector<Candidate>;

// Keeps the candidates that match, unless none does. Returns whether any did.
template <typename Matches>
bool Prefer(Candidates& candidates, const Matches& matches) {
  if (std::ranges::none_of(candidates, matches)) return false;
  std::erase_if(candidates, std::not_fn(matches));
  return true;
}

std::optional<Version> ReleaseOf(const Candidate& candidate, const std::string& name) {
  const std::string* text = Find(candidate.build->versions(), name);
  const auto version = Version::Parse(text != nullptr ? *text : "");
  return version ? std::optional(version->WithoutLocal()) : std::nullopt;
}

// Returns the lowest version that the range could hold.
Version FloorOf(const std::string& specifier) {
  static const RE2 kFloor(R"((?:==|>=?|~=)\s*(\d+(?:\.\d+)*))");
  Version floor;
  re2::StringPiece rest(specifier);
  for (std::string number; RE2::FindAndConsume(&rest, kFloor, &number);)
    floor = std::max(floor, Version::Parse(number).value_or(floor));
  return floor;
}

void KeepNearest(Candidates& candidates, const sync::Range& range) {
  std::vector<Version> versions;
  for (const Candidate& each : candidates) {
    if (const auto version = ReleaseOf(each, range.name())) versions.push_back(*version);
  }
  if (versions.empty()) return;
  std::ranges::sort(versions);
  const auto newer = std::ranges::lower_bound(versions, FloorOf(range.specifier()));
  const Version& nearest = newer != versions.end() ? *newer : versions.back();
  Prefer(candidates,
         [&](const Candidate& each) { return ReleaseOf(each, range.name()) == nearest; });
}

bool CanHave(const Candidate& candidate, const std::string& component) {
  return std::ranges::any_of(candidate.offer->substitutes(), [&](const v1::Substitute& row) {
    const auto& installed = candidate.offer->generation().recipe().components();
    return row.component() == component &&
           (!row.if_installed() ||
            std::ranges::count(installed, component, &v1::InstalledComponent::id) > 0);
  });
}

}  // namespace

std::string SeriesOf(const std::string& python) {
  return Version::Parse(python).value_or(Version()).Series();
}

bool AllowsPython(const Wishes& wishes, const std::string& python) {
  const std::string series = SeriesOf(python);
  // Projects write "==3.10" and "<=3.12" for whole series. uv installs the newest of a series.
  const auto allows = [&](const std::string& range) {
    return Satisfies(python == series ? series + ".99" : python, range) || Satisfies(series, range);
  };
  return !Contains(wishes.failed_pythons, series) &&
         std::ranges::all_of(wishes.pythons,
                             [&](const auto& entry) { return allows(entry.second); });
}

std::optional<Choice> Choose(Candidates candidates, const Wishes& wishes,
                             const std::string& torch_component) {
  std::erase_if(candidates,
                [&](const Candidate& each) { return !AllowsPython(wishes, each.build->python()); });
  if (candidates.empty()) return std::nullopt;
  const sync::Needs& needs = wishes.needs;
  bool exact = true;
  for (const std::string& id : SortedKeys(needs.components())) {
    exact &= Prefer(candidates, [&](const Candidate& each) {
      return id == torch_component ? !each.build->versions().empty() : CanHave(each, id);
    });
  }
  for (const std::string& range : needs.pythons()) {
    const Wishes own{.pythons = {{"", range}}};
    exact &= Prefer(candidates,
                    [&](const Candidate& each) { return AllowsPython(own, each.build->python()); });
  }
  if (!needs.pythons_with_wheels().empty()) {
    exact &= Prefer(candidates, [&](const Candidate& each) {
      return Contains(needs.pythons_with_wheels(), SeriesOf(each.build->python()));
    });
  }
  for (const sync::Range& range : needs.ranges()) {
    const bool met = Prefer(candidates, [&](const Candidate& each) {
      const auto version = ReleaseOf(each, range.name());
      return version && Satisfies(version->ToString(), range.specifier());
    });
    if (!met) KeepNearest(candidates, range);
    exact &= met;
  }
  return Choice{candidates.front(), exact};
}

std::string NameForStack(const v1::TorchBuild& build, bool has_torch, const Strings& labels,
                         const Strings& taken) {
  const std::string* torch = Find(build.versions(), "torch");
  Strings parts = {has_torch && torch != nullptr ? "torch" + SeriesOf(*torch) : "projects",
                   "py" + SeriesOf(build.python())};
  parts.insert(parts.end(), labels.begin(), labels.end());
  constexpr size_t kLongestStem = 56;
  const std::string stem = absl::StrJoin(parts, "-").substr(0, kLongestStem);
  std::string name = stem;
  for (int number = 2; Contains(taken, name); ++number) name = StrCat(stem, "-", number);
  return name;
}

}  // namespace mlstack::project
