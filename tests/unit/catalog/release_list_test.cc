#include "daemon/catalog/signed/release_list.h"

#include "tests/unit/testing.h"

namespace mlstack {
namespace {

using enum catalog::ReleaseKind;

std::string ReleaseRow(string_view version, string_view platform, string_view kind = "deb") {
  return StrCat("[release.\"", version, "\".", kind, ".", platform, "]\nurl = \"", version, "-",
                platform, ".", kind, "\"\nsha256 = \"", std::string(64, 'A'), "\"\n");
}

TEST_CASE("an upgrade is to the newest final release that has a file for this machine") {
  const auto list =
      catalog::ParseReleaseList(ReleaseRow("0.9.0", "here") + ReleaseRow("0.10.0", "HERE") +
                                    ReleaseRow("0.11.0", "there") + ReleaseRow("1.0.0rc1", "here"),
                                "list");
  REQUIRE(list.ok());
  const v1::Upgrade upgrade = catalog::ChooseUpgrade(*list, "0.1.0", {"here"}, kDeb);
  CHECK(upgrade.url() == "0.10.0-HERE.deb");
  CHECK(upgrade.detail() == "0.11.0 has no deb for here");
  CHECK(catalog::ChooseUpgrade(*list, "1.0.0a1", {"here"}, kDeb).to() == "1.0.0rc1");
  CHECK(catalog::ChooseUpgrade(*list, "0.10.0", {"here"}, kDeb).state() ==
        v1::UPGRADE_STATE_CURRENT);
  CHECK(catalog::ChooseUpgrade(*list, "0.1.0", {"here"}, kArchive).state() ==
        v1::UPGRADE_STATE_CURRENT);
}

TEST_CASE("a file for every distro serves a machine whose own distro has none") {
  const auto list = catalog::ParseReleaseList(ReleaseRow("0.9.0", "linux-x86_64") +
                                                  ReleaseRow("0.9.0", "debian-12-x86_64") +
                                                  ReleaseRow("0.9.0", "linux-x86_64", "rpm"),
                                              "list");
  REQUIRE(list.ok());
  const auto url = [&](const char* id, const char* arch, catalog::ReleaseKind kind) {
    v1::Distro distro;
    distro.set_id(id);
    distro.set_version("12");
    return catalog::ChooseUpgrade(*list, "0.1.0", catalog::PlatformsOf(distro, arch), kind).url();
  };
  CHECK(url("debian", "x86_64", kDeb) == "0.9.0-debian-12-x86_64.deb");
  CHECK(url("ubuntu", "x86_64", kDeb) == "0.9.0-linux-x86_64.deb");
  CHECK(url("fedora", "x86_64", kRpm) == "0.9.0-linux-x86_64.rpm");
  CHECK(url("fedora", "aarch64", kRpm).empty());
}

TEST_CASE("a mangled release list is refused or offers a hashed, newer release") {
  testing::Random random;
  for (int round = 0; round < 2000; ++round) {
    const auto list = catalog::ParseReleaseList(random.Mangle(ReleaseRow("0.9.0", "here")), "list");
    const v1::Upgrade upgrade =
        catalog::ChooseUpgrade(list.value_or(release::List()), "0.1.0", {"here"}, kDeb);
    CHECK((list.ok() || HintOf(list.status())));
    CHECK((!upgrade.has_to() || (upgrade.sha256().size() == 64 && upgrade.to() != "0.1.0")));
  }
}

}  // namespace
}  // namespace mlstack
