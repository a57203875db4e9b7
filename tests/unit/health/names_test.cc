#include "daemon/health/sysfs/names.h"

#include "daemon/catalog/catalog.h"
#include "daemon/health/sysfs/distro.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

StatusOr<Catalog> WithSite(const std::string& text) {
  return catalog::BuildCatalog({{.path = "site.toml", .text = text}});
}

TEST_CASE("a derived distribution takes after its parent, however the file was saved") {
  const v1::Distro distro = health::ParseDistro(
      "\uFEFFID=Mine \r\nID_LIKE='unknown ubuntu'\r\n# x\r\nVERSION_ID=\"1.0\"\r\nNAME=\"A "
      "\\\"B\\\"\"",
      WithSite("").value());
  CHECK(distro.id() == "mine");
  CHECK(distro.name() == "A \"B\"");
  CHECK(distro.version() == "1.0");
  CHECK(distro.package_manager() == "apt");
  CHECK_FALSE(health::ParseDistro("ID=other", WithSite("").value()).has_package_manager());
}

TEST_CASE("a card is named as exactly as its ids allow") {
  const Catalog catalog = WithSite("").value();
  const auto name = [&](const health::GpuIdentity& gpu) {
    return health::MarketingName(gpu, catalog, [] { return "7FFF,\tC1,\tAMD Radeon Future\n"; });
  };
  CHECK(name({.device_id = "744c", .revision = "cc"}) == "Radeon RX 7900 XT");
  CHECK(name({.device_id = "744c", .compute_units = 80}) == "Radeon RX 7900 GRE");
  CHECK(name({.device_id = "7550"}) == "Radeon RX 9070/9070 XT");
  CHECK(name({.device_id = "7fff", .revision = "c1"}) == "Radeon Future");
}

}  // namespace
}  // namespace mlstack::testing
