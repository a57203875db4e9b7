#include "client/shell/env_file.h"
#include "daemon/catalog/signed/signed_catalog.h"
#include "daemon/plan/update.h"
#include "daemon/store/generations/lockfile.h"
#include "daemon/tasks/audit/audit_task.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("the step between two versions follows PEP 440") {
  CHECK(plan::StepBetween("1.0", "1.0.0") == plan::Step::kNone);
  CHECK(plan::StepBetween("1.2.9", "1.2.10") == plan::Step::kPatch);
  CHECK(plan::StepBetween("1.2.3rc1", "1.2.3") == plan::Step::kPatch);
  CHECK(plan::StepBetween("1.2.3", "1.2.3.post1") == plan::Step::kPatch);
  CHECK(plan::StepBetween("1.2.3", "1.2.4.dev1") == plan::Step::kPrerelease);
  CHECK(plan::StepBetween("1.9", "1.10") == plan::Step::kMinor);
  CHECK(plan::StepBetween("9.1", "10.1") == plan::Step::kMajor);
  CHECK(plan::StepBetween("2.1", "1!2.1") == plan::Step::kMajor);
  CHECK(plan::StepBetween("2.9.1+rocm6.4", "2.9.1+rocm10.1") == plan::Step::kBuild);
  CHECK(plan::StepBetween("2.9.1+rocm10.1", "2.9.1+cpu") == plan::Step::kBuild);
  CHECK(plan::StepBetween("2.10.0+rocm6.4", "2.9.1+rocm10.1") == plan::Step::kDowngrade);
  CHECK(plan::StepBetween("1.2.3", "1.2.3rc1") == plan::Step::kDowngrade);
}

TEST_CASE("no update is selected against a pin or the seal, and each has a reason") {
  const Strings versions = {"1.0.0", "1.0.1", "1.1.0", "2.0.0", "1.0.2rc1", "1.0.1+rocm7.2"};
  Random random;
  int safe = 0;
  for (int i = 0; i < 5000; ++i) {
    const plan::UpdateFacts facts{
        .named = random.Coin(), .core = random.Coin(), .pinned = random.Coin() ? "x" : ""};
    v1::UpdateRequest request;
    request.set_all_safe(random.Coin());
    request.set_unseal(random.Coin());
    v1::UpdateItem item;
    item.set_from(random.Pick(versions));
    item.set_to(random.Pick(versions));
    item.set_tier(static_cast<v1::Tier>(1 + random.Below(3)));
    plan::Classify(facts, request, item);
    CAPTURE(item.DebugString());
    REQUIRE_FALSE(item.reason().empty());
    if (item.risk() == v1::RISK_SAFE) {
      ++safe;
      REQUIRE(item.tier() == v1::TIER_VALIDATED);
      REQUIRE(plan::StepBetween(item.from(), item.to()) <= plan::Step::kPatch);
    }
    if (!item.selected()) continue;
    REQUIRE(facts.pinned.empty());
    if (facts.named) continue;
    REQUIRE((!facts.core || request.unseal()));
    REQUIRE(item.tier() != v1::TIER_EXPERIMENTAL);
    REQUIRE((!request.all_safe() || item.risk() == v1::RISK_SAFE));
  }
  CHECK(safe > 0);
}

v1::Generation SmallGeneration() {
  v1::Generation generation;
  v1::Recipe& recipe = *generation.mutable_recipe();
  recipe.set_channel("latest");
  recipe.add_targets("gfx1100");
  recipe.mutable_python()->set_version("3.11.2");
  recipe.mutable_python()->set_abi("cp311");
  recipe.add_components()->set_id("pytorch");
  for (const char* name : {"numpy", "torch"}) {
    v1::Package& package = *generation.add_packages();
    package.set_name(name);
    package.set_version("2.1+rocm10.1");
    package.set_url(StrCat("https://index.example/", name, "-2.1-py3-none-any.whl"));
    package.set_sha256(std::string(64, 'a'));
  }
  return generation;
}

TEST_CASE("a lock reads back as it was written, and never when it is cut short") {
  const std::string text = store::Lockfile(SmallGeneration());
  CHECK(store::Lockfile(store::ParseLockfile(text).value()) == text);
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    CAPTURE(size);
    REQUIRE_FALSE(store::ParseLockfile(text.substr(0, size)).ok());
  }
}

TEST_CASE("a mangled lock is refused with a next step, or holds only well-formed packages") {
  const std::string text = store::Lockfile(SmallGeneration());
  Random random;
  for (int i = 0; i < 3000; ++i) {
    const auto lock = store::ParseLockfile(random.Mangle(text));
    REQUIRE((lock.ok() ? std::ranges::all_of(lock->packages(), store::IsWellFormed)
                       : HintOf(lock.status()).has_value()));
  }
}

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

TEST_CASE("writing mlstack's block is idempotent, and removing it gives the user's file back") {
  const Strings lines = {"export A=1\n", "\r\n", "# >>> other >>>\n", "caf\xe9\n", "  fi \r\n"};
  Random random;
  for (int i = 0; i < 500; ++i) {
    std::string before;
    std::string after;
    for (size_t n = random.Below(6); n > 0; --n)
      (random.Coin() ? before : after) += random.Pick(lines);
    const std::string written = WithBlock(before, "old\n").value() + after;
    const std::string rewritten = WithBlock(written, "new\n").value();
    REQUIRE(rewritten == WithBlock(before, "new\n").value() + after);
    REQUIRE(WithBlock(rewritten, "").value() == before + after);
  }
  const std::string block = WithBlock("", "code\n").value();
  CHECK(Says(WithBlock(block.substr(0, block.rfind('#')) + "mine\n", "x\n").status(), "last line"));
}

TEST_CASE("a row of RECORD may name a file with commas and quotes") {
  const tasks::RecordRow row =
      tasks::ParseRecordRow(R"("a,""b"".py",sha256=xyz,12)").value_or(tasks::RecordRow());
  CHECK(row.path == R"(a,"b".py)");
  CHECK(row.digest == "xyz");
  CHECK_FALSE(tasks::ParseRecordRow("no commas").has_value());
}

}  // namespace
}  // namespace mlstack::testing
