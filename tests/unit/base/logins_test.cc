#include "daemon/base/logins.h"

#include "daemon/base/url.h"
#include "tests/unit/testing.h"

namespace mlstack {
namespace {

TEST_CASE("the names and versions in an index's path are shown") {
  const std::string url = GENERATE(
      "https://host/whl/nightly/rocm7.2", "https://host/v2/gfx110X-all/", "https://host:8080/",
      "https://host/MyTeam/_packaging/feed@Local/pypi/simple/", "https://host/10.3.0a20261115/");
  CHECK(base::IsIndexUrl(url));
  CHECK(base::PublicIndex(url) == url);
}

TEST_CASE("a random token is hidden, and is put back for its own origin only") {
  testing::Random random;
  const std::string alphabet = GENERATE(
      "0123456789abcdef", "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
  for (int round = 0; round < 500; ++round) {
    std::string token(16 + random.Below(30), ' ');
    std::ranges::generate(token, [&] { return random.Pick(alphabet); });
    const std::string index = StrCat("https://host/", token, "/simple");
    const std::string file = StrCat("https://host/", token, "/files/a.whl");
    const base::Logins logins({index});
    REQUIRE(base::PublicIndex(index).starts_with("https://host/****"));
    REQUIRE(!absl::StrContains(logins.Hide(file) + base::PublicIndex(index), token));
    REQUIRE(logins.Reveal(logins.Hide(file)) == file);
    REQUIRE(logins.Reveal("https://other/****/a.whl") == "https://other/****/a.whl");
  }
}

TEST_CASE("two indexes that differ only in a hidden part stay two") {
  const Strings urls = {"https://host/INHOUSE/simple", "https://host/PYPIPROXY/simple"};
  for (const std::string& url : urls)
    CHECK(base::Logins(urls).Reveal(base::PublicIndex(url)) == url);
  CHECK(base::Logins({urls[1]}).Reveal(base::PublicIndex(urls[0])) == urls[1]);
}

TEST_CASE("two indexes on one server each get their own login") {
  const base::Logins logins(
      {"https://a:1@host/first/simple", "https://me@home:2@host/second/simple"});
  CHECK(logins.CredentialsFor("https://host/first/files/a.whl") == "a:1");
  CHECK(logins.CredentialsFor("https://host/second/simple/b/") == "me@home:2");
  CHECK(logins.CredentialsFor("https://host:8443/first/simple/").empty());
}

}  // namespace
}  // namespace mlstack
