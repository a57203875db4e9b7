#include "daemon/catalog/signed/signed_catalog.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a signed catalog is accepted only unchanged, and only until it expires") {
  catalog::SignedCatalog made{.sequence = 7, .expires = 2'000'000'000, .min_version = "0"};
  made.message = catalog::MessageFor(made, "[component.lab]\nrequirements = ['lab']\n");
  made.signatures = {base::SignWith(base::NewPrivateKey().value(), made.message).value()};
  const stored::RemoteCatalog fresh = catalog::UnderKeys({}, {made.signatures[0].key});
  const std::string text = catalog::SignedText(made);
  CHECK(catalog::Accept(fresh, text, made.expires - 1).value().sequence() == 7);
  CHECK(Says(catalog::Accept(fresh, text, made.expires).status(), "expired"));
  Random random;
  for (int i = 0; i < 2000; ++i) {
    const std::string mangled = random.Mangle(text);
    CAPTURE(mangled);
    if (catalog::Accept(fresh, mangled, 0).ok())
      REQUIRE(catalog::ParseSigned(mangled)->message == made.message);
  }
}

}  // namespace
}  // namespace mlstack::testing
