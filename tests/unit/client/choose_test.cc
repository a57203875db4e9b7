#include "client/project/choose.h"

#include <set>

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

using project::Candidate;

void AddBuild(v1::StackOffer& offer, const std::string& python, const std::string& torch) {
  v1::TorchBuild& build = *offer.add_builds();
  build.set_python(python);
  (*build.mutable_versions())["torch"] = torch + "+rocm7.2";
}

std::vector<Candidate> CandidatesOf(const v1::StackOffer& offer) {
  std::vector<Candidate> candidates;
  for (const v1::TorchBuild& build : offer.builds()) candidates.push_back({&offer, &build});
  return candidates;
}

void Want(project::Wishes& wishes, const std::string& specifier) {
  sync::Range& range = *wishes.needs.add_ranges();
  range.set_name("torch");
  range.set_specifier(specifier);
}

TEST_CASE("a pin gets its own torch, else the nearest newer one, else the newest") {
  Random random;
  for (int round = 0; round < 500; ++round) {
    v1::StackOffer offer;
    std::set<size_t> minors;
    for (size_t count = 1 + random.Below(6); count > 0; --count) {
      const size_t minor = random.Below(16);
      const bool fits = minors.empty() || random.Coin();
      AddBuild(offer, fits ? "3.12" : "3.10.4", StrCat("2.", minor, ".0"));
      if (fits) minors.insert(minor);
    }
    const size_t pin = random.Below(16);
    project::Wishes wishes{.pythons = {{"pyproject.toml", ">=3.11"}}};
    Want(wishes, StrCat("==2.", pin, ".0,<3"));
    const project::Choice choice = project::Choose(CandidatesOf(offer), wishes, "pytorch").value();
    const size_t expected = pin <= *minors.rbegin() ? *minors.lower_bound(pin) : *minors.rbegin();
    CHECK(choice.candidate.build->versions().at("torch") == StrCat("2.", expected, ".0+rocm7.2"));
    CHECK(choice.candidate.build->python() == "3.12");
    CHECK(choice.is_exact == minors.contains(pin));
  }
}

TEST_CASE("the project's own pin outranks a package's, and wheels decide the Python") {
  v1::StackOffer offer;
  for (const char* python : {"3.13.1", "3.11"}) {
    for (const char* torch : {"2.14.0", "2.11.0"}) AddBuild(offer, python, torch);
  }
  project::Wishes wishes;
  Want(wishes, "==2.11.0");
  Want(wishes, ">=2.13");
  wishes.needs.add_pythons_with_wheels("3.11");
  CHECK(project::Choose(CandidatesOf(offer), wishes, "pytorch").value().candidate.build ==
        &offer.builds(3));
  wishes.pythons["environment.yml"] = "==3.8.*";
  CHECK_FALSE(project::Choose(CandidatesOf(offer), wishes, "pytorch"));
}

TEST_CASE("a bound on Python may name a whole series, or a release that uv has yet to install") {
  const auto allows = [](const char* range, const char* python) {
    return project::AllowsPython({.pythons = {{"", range}}}, python);
  };
  CHECK(allows("==3.10", "3.10.12"));
  CHECK(allows("<=3.12", "3.12.3"));
  CHECK(allows(">=3.10.9", "3.10"));
  CHECK_FALSE(allows(">=3.10.9", "3.10.4"));
  CHECK_FALSE(allows("<3.12", "3.12"));
}

}  // namespace
}  // namespace mlstack::testing
