#include "daemon/catalog/signed/release_list.h"

#include "tests/unit/testing.h"

namespace mlstack {
namespace {

std::string ReleaseRow(string_view version, string_view platform) {
  return StrCat("[release.\"", version, "\".deb.", platform, "]\nurl = \"", version,
                ".deb\"\nsha256 = \"", std::string(64, 'A'), "\"\n");
}

TEST_CASE("an upgrade is to the newest final release that has a file for this machine") {
  const auto list =
      catalog::ParseReleaseList(ReleaseRow("0.9.0", "here") + ReleaseRow("0.10.0", "HERE") +
                                    ReleaseRow("0.11.0", "there") + ReleaseRow("1.0.0rc1", "here"),
                                "list");
  REQUIRE(list.ok());
  const v1::Upgrade upgrade = catalog::ChooseUpgrade(*list, "0.1.0", "here", true);
  CHECK(upgrade.url() == "0.10.0.deb");
  CHECK(upgrade.detail() == "0.11.0 has no deb for here");
  CHECK(catalog::ChooseUpgrade(*list, "1.0.0a1", "here", true).to() == "1.0.0rc1");
  CHECK(catalog::ChooseUpgrade(*list, "0.10.0", "here", true).state() == v1::UPGRADE_STATE_CURRENT);
  CHECK(catalog::ChooseUpgrade(*list, "0.1.0", "here", false).state() == v1::UPGRADE_STATE_CURRENT);
}

TEST_CASE("a mangled release list is refused or offers a hashed, newer release") {
  testing::Random random;
  for (int round = 0; round < 2000; ++round) {
    const auto list = catalog::ParseReleaseList(random.Mangle(ReleaseRow("0.9.0", "here")), "list");
    const v1::Upgrade upgrade =
        catalog::ChooseUpgrade(list.value_or(release::List()), "0.1.0", "here", true);
    CHECK((list.ok() || HintOf(list.status())));
    CHECK((!upgrade.has_to() || (upgrade.sha256().size() == 64 && upgrade.to() != "0.1.0")));
  }
}

}  // namespace
}  // namespace mlstack
