#include "daemon/plan/channel.h"

#include <absl/strings/str_replace.h>

#include "common/rocm/launch.h"
#include "daemon/plan/release_set.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

const Catalog& Builtin() {
  static const Catalog kCatalog = catalog::BuildCatalog({}).value();
  return kCatalog;
}

v1::Machine MachineWith(const Strings& targets) {
  v1::Machine machine;
  for (const std::string& gfx : targets) {
    v1::Gpu& gpu = *machine.add_gpus();
    gpu.set_pci(StrCat("0000:0", machine.gpus_size(), ":00.0"));
    gpu.set_gfx(gfx);
    gpu.set_integrated(Builtin().target().at(gfx).integrated());
  }
  return machine;
}

// As KFD would list them after one CPU node.
std::vector<KfdNode> NodesOf(const v1::Machine& machine) {
  std::vector<KfdNode> nodes;
  for (const v1::Gpu& gpu : machine.gpus()) {
    const auto index = static_cast<uint32_t>(nodes.size());
    nodes.push_back(
        {.pci = gpu.pci(), .gfx = gpu.gfx(), .hip_index = index, .runtime_node = index + 1});
  }
  return nodes;
}

v1::Recipe RecipeFor(const Strings& targets, const std::string& channel = "") {
  v1::Plan plan;
  REQUIRE(plan::ChooseChannel(Builtin(), MachineWith(targets), {.channel = channel}, nullptr, plan)
              .ok());
  return plan.recipe();
}

TEST_CASE("the channel is the best one that can run every card") {
  CHECK(RecipeFor({"gfx1031"}).channel() == "latest");
  CHECK(RecipeFor({"gfx900"}).channel() == "nightly");
  CHECK(RecipeFor({"gfx90c"}).channel() == "nightly");
  CHECK(RecipeFor({"gfx906", "gfx1010"}).channel() == "nightly");
  const v1::Recipe mixed = RecipeFor({"gfx1032", "gfx906", "gfx1102"});
  CHECK(mixed.channel() == "nightly");
  CHECK(Commas(mixed.targets()) == "gfx1032, gfx1102, gfx906");
}

TEST_CASE("an iGPU is used when the discrete card beside it cannot be") {
  const v1::Recipe recipe = RecipeFor({"gfx803", "gfx1103"});
  CHECK(Commas(recipe.targets()) == "gfx1103");
  CHECK_FALSE(recipe.gpus(0).used());
}

TEST_CASE("on any machine, a plan serves each GPU truly or says why not") {
  Random random;
  const Strings targets = SortedKeys(Builtin().target());
  int plans = 0;
  for (int i = 0; i < 2000; ++i) {
    Strings cards(1 + random.Below(3));
    for (std::string& gfx : cards) gfx = random.Pick(targets);
    const std::string asked = random.Pick(Strings{"", "", "latest", "stable", "legacy", "nightly"});
    const v1::Machine machine = MachineWith(cards);
    CAPTURE(cards, asked);
    v1::Plan plan;
    if (const Status status =
            plan::ChooseChannel(Builtin(), machine, {.channel = asked}, nullptr, plan);
        !status.ok()) {
      for (const std::string& gfx : cards) REQUIRE(Says(status, gfx));
      continue;
    }
    ++plans;
    const auto& built_for = Builtin().channel().at(plan.recipe().channel()).targets();
    const Variables variables =
        Applied({}, LaunchEnvironment("/v", plan.recipe().gpus(), NodesOf(machine), {}));
    REQUIRE(plan.recipe().gpus_size() == machine.gpus_size());
    std::vector<int> used;
    bool discrete_used = false;
    bool integrated_used = false;
    for (int index = 0; index < machine.gpus_size(); ++index) {
      const v1::GpuIntent& gpu = plan.recipe().gpus(index);
      REQUIRE_FALSE(gpu.reason().empty());
      const bool overridden = variables.contains(StrCat("HSA_OVERRIDE_GFX_VERSION_", index + 1));
      REQUIRE(overridden == (gpu.used() && !Contains(built_for, gpu.gfx())));
      if (!gpu.used()) continue;
      used.push_back(index);
      (machine.gpus(index).integrated() ? integrated_used : discrete_used) = true;
      REQUIRE(Contains(built_for, overridden ? gpu.runs_as() : gpu.gfx()));
    }
    REQUIRE(discrete_used != integrated_used);
    const std::string* mask = Find(variables, "ROCR_VISIBLE_DEVICES");
    REQUIRE((mask != nullptr ? *mask : "") ==
            (used.size() == cards.size() ? "" : absl::StrJoin(used, ",")));
  }
  CHECK(plans > 1000);
}

TEST_CASE("whatever an index lacks, the set is the newest that is whole") {
  Random random;
  v1::Python python;
  python.set_version("3.12.1");
  const catalog::Channel& channel = Builtin().channel().at("latest");
  const plan::SetWanted wanted{.requirements = {"torch", "torchvision"}, .targets = {"gfx1100"}};
  const Strings names = plan::SetNames(Builtin(), channel, wanted);
  REQUIRE(names.size() == 10);
  for (int i = 0; i < 200; ++i) {
    worker::Listings listings;
    std::string newest_whole;
    // The first is whole but out of bounds, and the pre-release is last in line.
    for (const char* stamp : {"7.14.0", "10.3.0rc1", "10.0.0", "10.2.0", "10.10.0"}) {
      const bool in_bounds = stamp[0] == '1';
      const std::string lacking = in_bounds && random.Coin() ? random.Pick(names) : "";
      if (in_bounds && lacking.empty()) newest_whole = stamp;
      for (const std::string& name : names) {
        const char* release = absl::StrContains(name, "vision") ? "0.28.0+rocm" : "2.13.0+rocm";
        if (name == lacking) continue;
        (*listings.mutable_by_name())[name].add_files()->set_filename(
            StrCat(absl::StrReplaceAll(name, {{"-", "_"}}), "-",
                   name.starts_with("rocm") ? "" : release, stamp, "-py3-none-any.whl"));
      }
    }
    const plan::SetSearch search = plan::FindReleaseSet(
        Builtin(), channel, wanted, plan::KnownBad(Builtin(), {}, false), listings, python);
    REQUIRE((search.found ? search.found->stamp : "") == newest_whole);
    for (const std::string& pin : search.found ? search.found->exact_versions : Strings()) {
      REQUIRE(pin.ends_with(newest_whole));
    }
  }
}

TEST_CASE("a launch inside another takes back our settings and keeps the user's") {
  const v1::Machine machine = MachineWith({"gfx1036", "gfx1031"});
  const auto enter = [&](const char* path, const char* channel, const Variables& outside) {
    const v1::Recipe recipe = RecipeFor({"gfx1036", "gfx1031"}, channel);
    return Applied(outside, LaunchEnvironment(path, recipe.gpus(), NodesOf(machine), outside));
  };
  Variables first = enter("/one", "stable", {{"PATH", "/usr/bin"}});
  REQUIRE(first.at("HSA_OVERRIDE_GFX_VERSION_2") == "10.3.0");
  CHECK(enter("/one", "stable", first) == first);
  first["ROCR_VISIBLE_DEVICES"] = "0";
  const Variables second = enter("/two", "latest", first);
  CHECK_FALSE(second.contains("HSA_OVERRIDE_GFX_VERSION_2"));
  CHECK(second.at("ROCR_VISIBLE_DEVICES") == "0");
  CHECK(second.at("PATH") == "/two/bin:/usr/bin");
}

}  // namespace
}  // namespace mlstack::testing
