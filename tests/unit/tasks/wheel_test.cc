#include "daemon/tasks/unpack/wheel.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "daemon/store/store.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("no name in a wheel leads out of its store entry") {
  Random random;
  const Strings parts = {"..",   ".",       "",        "a",    "a-1.data",
                         "data", "purelib", "scripts", "..\\", "x\n"};
  int placed = 0;
  for (int i = 0; i < 5000; ++i) {
    Strings path(1 + random.Below(5));
    for (std::string& part : path) part = random.Pick(parts);
    const auto placements = tasks::PlaceFiles({{.name = absl::StrJoin(path, "/")}}, "a", {});
    for (const tasks::Placement& placement : placements.value_or(std::vector<tasks::Placement>())) {
      ++placed;
      CAPTURE(placement.path);
      REQUIRE((IsWithin(placement.path, store::kSiteFolder) ||
               IsWithin(placement.path, store::kDataFolder)));
      REQUIRE_FALSE(absl::StrContains(placement.path, ".."));
    }
  }
  CHECK(placed > 500);
}

TEST_CASE("an entry point can name neither a path nor code") {
  const auto scripts =
      tasks::EntryPointScripts("[other]\nx = ?\n[console_scripts]\r\n tool = a.b:c.d [x]\r\n");
  REQUIRE(scripts.ok());
  CHECK(scripts->at(0).name == "tool");
  CHECK(absl::StrContains(scripts->at(0).body, "from a.b import c\n"));
  CHECK_FALSE(tasks::EntryPointScripts("[console_scripts]\n../../x = a:b").ok());
  CHECK_FALSE(tasks::EntryPointScripts("[console_scripts]\nx = a:b; import os").ok());
}

}  // namespace
}  // namespace mlstack::testing
