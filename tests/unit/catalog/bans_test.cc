#include <thread>

#include "common/base/files.h"
#include "common/base/time.h"
#include "daemon/catalog/signed/remote_catalog.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

constexpr char kBanningCatalog[] = R"(
[known_bad.corrupts]
package = "one"
versions = "==1.0.1"
reason = "it corrupts checkpoints"
[channel.lab]
index = "https://lab.example/simple"
[component]
wandb.tier = "blocked"
deepspeed.refuse = "not here"
triton.on.cpu.refuse = "nor here"
triton.on.lab.refuse = "nor there"
own = { requirements = ["own"] }
bad = { requirements = ["bad"], tier = "blocked" }
)";

struct SigningSite {
  SigningSite() {
    config.set_url("https://lab.example/catalog.toml");
    config.add_keys(base::SignWith(key, "").value().key);
  }

  std::string Signed(uint64_t sequence, const std::string& body, const char* needs = "0") const {
    catalog::SignedCatalog made{.sequence = sequence, .expires = expires, .min_version = needs};
    made.message = catalog::MessageFor(made, body);
    made.signatures = {base::SignWith(key, made.message).value()};
    return catalog::SignedText(made);
  }

  TempDir folder;
  std::string path = JoinPath(folder.path(), "remote-catalog.json");
  std::string key = base::NewPrivateKey().value();
  int64_t expires = Now() + 1000;
  RemoteCatalogConfig config;
};

Status Serve(catalog::RemoteCatalog& remote, const std::string& text) {
  return remote.Refresh([&] { return text; });
}

Catalog RequireBans(const catalog::RemoteCatalog& remote, int64_t now) {
  const auto catalog = catalog::BuildCatalog({*remote.Overlay(now)});
  INFO(catalog.status().message());
  REQUIRE((catalog.ok() && remote.CheckBansKnown().ok()));
  REQUIRE(catalog->known_bad().contains("corrupts"));
  CHECK(catalog->known_bad().at("corrupts").versions() == "==1.0.1");
  CHECK(catalog->component().at("wandb").tier() == v1::TIER_BLOCKED);
  CHECK(catalog->component().at("bad").tier() == v1::TIER_BLOCKED);
  CHECK(catalog->component().at("deepspeed").refuse() == "not here");
  CHECK(catalog->component().at("triton").on().at("cpu").refuse() == "nor here");
  return *catalog;
}

TEST_CASE("of an expired catalog, the bans hold and nothing else") {
  const SigningSite site;
  catalog::RemoteCatalog remote(site.config, site.path);
  CHECK(Says(remote.CheckBansKnown(), "not known"));
  REQUIRE(Serve(remote, site.Signed(1, kBanningCatalog)).ok());
  CHECK(RequireBans(remote, site.expires - 1).component().contains("own"));
  const Catalog later = RequireBans(catalog::RemoteCatalog(site.config, site.path), site.expires);
  CHECK_FALSE((later.component().contains("own") || later.channel().contains("lab")));
}

TEST_CASE("the bans of a catalog for a newer mlstack hold until a later one lifts them") {
  const SigningSite site;
  catalog::RemoteCatalog remote(site.config, site.path);
  if (GENERATE(false, true)) REQUIRE(Serve(remote, site.Signed(1, "")).ok());
  const std::string newer = StrCat("format = 9\nnovel = 1\n", kBanningCatalog, "vllm.novel = 2");
  CHECK(Says(Serve(remote, site.Signed(3, newer, "99")), "needs mlstack 99"));
  RequireBans(catalog::RemoteCatalog(site.config, site.path), Now());
  REQUIRE(Serve(remote, site.Signed(2, "")).ok());
  CHECK(Says(Serve(remote, SigningSite().Signed(9, "", "99")), "no valid signature"));
  RequireBans(remote, Now());

  CHECK_FALSE(Serve(remote, site.Signed(4, "[known_bad.x]\nnovel = 1", "99")).ok());
  CHECK(Says(remote.CheckBansKnown(), "cannot be read"));
  REQUIRE(Serve(remote, site.Signed(5, "")).ok());
  CHECK(remote.CheckBansKnown().ok());
  CHECK_FALSE(catalog::BuildCatalog({*remote.Overlay(Now())})->known_bad().contains("corrupts"));
}

TEST_CASE("damage to the stored catalog loses no ban, or stops all that needs a catalog") {
  const SigningSite site;
  catalog::RemoteCatalog first(site.config, site.path);
  REQUIRE(Serve(first, site.Signed(1, kBanningCatalog)).ok());
  std::string text = ReadFile(site.path).value();
  if (GENERATE(false, true)) {
    text.resize(text.size() / 2);
  } else {
    text.replace(text.find("==1.0.1"), 7, "==1.0.0");
  }
  for (const std::string& path : {site.path, site.path + ".spare", site.path}) {
    REQUIRE(ReplaceFile(path, text, 0600).ok());
    RequireBans(catalog::RemoteCatalog(site.config, site.path), Now());
  }
  for (const std::string& path : {site.path, site.path + ".spare"}) {
    REQUIRE(ReplaceFile(path, text, 0600).ok());
  }
  const catalog::RemoteCatalog lost(site.config, site.path);
  CHECK(Says(catalog::BuildCatalog({*lost.Overlay(Now())}).status(), "is damaged"));
}

TEST_CASE("refreshes that run at once keep the newest catalog") {
  const SigningSite site;
  catalog::RemoteCatalog remote(site.config, site.path);
  const auto overtaken = [&] {
    Serve(remote, site.Signed(2, "")).IgnoreError();
    return site.Signed(1, "");
  };
  CHECK(remote.Refresh(overtaken).ok());
  CHECK_FALSE(remote.State(Now()).has_problem());
  {
    std::vector<std::jthread> threads;
    for (uint64_t sequence = 6; sequence > 2; --sequence) {
      threads.emplace_back(
          [&, sequence] { Serve(remote, site.Signed(sequence, "")).IgnoreError(); });
    }
  }
  CHECK(catalog::RemoteCatalog(site.config, site.path).State(Now()).sequence() == 6);
}

}  // namespace
}  // namespace mlstack::testing
