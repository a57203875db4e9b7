#include "common/rocm/kfd.h"
#include "daemon/base/config/config.h"
#include "daemon/base/url.h"
#include "daemon/catalog/catalog.h"
#include "daemon/health/sysfs/distro.h"
#include "daemon/health/sysfs/names.h"
#include "daemon/tasks/net/extents.h"
#include "daemon/tasks/resolve/listing.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

constexpr char kSiteCatalog[] = R"([channel.lab]
rocm = "10.1.0"
index = "https://lab.example/simple"
owns = ["torch", "rocm*"]

[component.demo]
tier = "validated"
depends = []
requirements = ["demo-lib>=1"]
check = "import demo_lib"
)";

StatusOr<Catalog> WithSite(const std::string& text) {
  return catalog::BuildCatalog({{.path = "site.toml", .text = text}});
}

TEST_CASE("a site catalog changes only the keys that it names") {
  const auto catalog =
      WithSite("[channel.latest]\nindex = 'https://mirror/x'\n[component.pytorch]\ncheck = 'pass'");
  REQUIRE(catalog.ok());
  CHECK(catalog->channel().at("latest").index() == "https://mirror/x");
  CHECK(Contains(catalog->channel().at("latest").targets(), "gfx1201"));
  CHECK(catalog->component().at("pytorch").check() == "pass");
}

TEST_CASE("reading the catalog that threads share does not write to it") {
  const auto catalog = catalog::CatalogSource({}).GetOrBuiltin();
  const size_t before = catalog->SpaceUsedLong();
  CHECK_FALSE(catalog->phrase().empty());
  CHECK(catalog->SpaceUsedLong() == before);
}

TEST_CASE("a mistake in a catalog is reported with its line") {
  const auto [text, expected] = GENERATE(table<const char*, const char*>({
      {"\n[channel.x]\nrocm = '1'", "site.toml:2: `channel.x` has no `index`"},
      {"[component.x]\nrequirements = 'x'",
       "site.toml:2: `component.x.requirements` must be a list"},
      {"[component.x]\nrequirements = ['-e .']", "site.toml:2:"},
      {"[component.wandb]\n\ntier = 'good'", "site.toml:3: `component.wandb.tier` cannot be"},
      {"[component.wandb]\ntier = 'blocked'\nTIER = 'blocked'", "is set twice"},
      {"[component.pytorch]\ndepends = ['triton']", "makes a circle"},
      {"[component.'../x']\nrequirements = ['x']", "is not a valid name"},
      {"[component.wandb]\ncheck_file = 'none.py'", "site.toml:2:"},
      {"[componnet.x]", "did you mean `component`"},
      {"\xff\xfe[", "UTF-16"},
  }));
  CHECK(Says(WithSite(text).status(), expected));
}

TEST_CASE("any catalog is either taken, or refused with a place and a next step") {
  REQUIRE(WithSite(kSiteCatalog).ok());
  Random random;
  for (int i = 0; i < 300; ++i) {
    const std::string text = random.Mangle(kSiteCatalog);
    CAPTURE(text);
    const Status status = WithSite(text).status();
    if (!status.ok()) REQUIRE((Says(status, "site.toml:") && HintOf(status)));
  }
}

TEST_CASE("a configuration has defaults, and its paths start at its folder") {
  const auto config = base::ParseConfig("\uFEFFState-Dir = ' ../state/ '\r\ncatalog_dirs = []\r\n",
                                        "/srv/etc/mlstackd.toml", SystemLocations());
  REQUIRE(config.ok());
  CHECK(config->state_dir() == "/srv/state");
  CHECK(config->socket() == "/run/mlstack/mlstackd.sock");
  CHECK(config->catalog_dirs().empty());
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

TEST_CASE("targets are written with their last two digits in hex") {
  CHECK(GfxFromVersion(90010) == "gfx90a");
  CHECK(GfxFromVersion(110501) == "gfx1151");
  CHECK(OverrideValue("gfx90a") == "9.0.10");
  CHECK_FALSE(OverrideValue("gfx").has_value());
}

constexpr char kPage[] = R"(<html><!-- <a href="old-0.1.tar.gz"> -->
<A data-requires-python=">=3.10" HREF='../t-1%2Brocm7.2-py3-none-any.whl?a=1&amp;b=2' data-yanked>x</A>
<a href="file:///etc/passwd">x</a>
<a href=//user:pw@cdn/t-2.tar.gz data-core-metadata="sha256=1">x</a>)";

TEST_CASE("an index page gives absolute web links and nothing else") {
  const auto listing = tasks::ParseListing(kPage, false, "https://host/simple/t/");
  REQUIRE(listing.ok());
  REQUIRE(listing->files_size() == 2);
  CHECK(listing->files(0).url() == "https://host/simple/t-1%2Brocm7.2-py3-none-any.whl?a=1&b=2");
  CHECK(listing->files(0).filename() == "t-1+rocm7.2-py3-none-any.whl");
  CHECK(listing->files(0).requires_python() == ">=3.10");
  CHECK(listing->files(0).yanked());
  CHECK(listing->files(1).url() == "https://cdn/t-2.tar.gz");
  CHECK(listing->files(1).has_metadata());
}

TEST_CASE("no page, however damaged, gives a link that is not for the web") {
  const std::string json =
      R"({"files":[{"url":"a.whl","hashes":{"sha256":"0"},"size":1,"yanked":"x"},7]})";
  Random random;
  int links = 0;
  for (int i = 0; i < 1500; ++i) {
    const bool is_json = random.Coin();
    const auto listing =
        tasks::ParseListing(random.Mangle(is_json ? json : kPage), is_json, "http://h/t/");
    if (!listing.ok()) continue;
    for (const worker::IndexFile& file : listing->files()) {
      ++links;
      REQUIRE((base::IsWebUrl(file.url()) && Printable(file.url()) == file.url()));
    }
  }
  CHECK(links > 500);
}

TEST_CASE("extents agree with a map of every byte") {
  Random random;
  for (int round = 0; round < 300; ++round) {
    tasks::Extents extents;
    std::string have(60, '.');
    for (size_t adds = random.Below(8); adds > 0; --adds) {
      const tasks::Range range{.begin = random.Below(50), .end = random.Below(60)};
      extents.Add(range);
      for (uint64_t at = range.begin; at < range.end; ++at) have[at] = '#';
    }
    std::string seen(60, '#');
    for (const tasks::Range& gap : extents.Missing({.begin = 0, .end = 60})) {
      seen.replace(gap.begin, gap.size(), gap.size(), '.');
    }
    REQUIRE(seen == have);
    REQUIRE(std::cmp_equal(extents.Bytes(), std::ranges::count(have, '#')));
  }
}

}  // namespace
}  // namespace mlstack::testing
