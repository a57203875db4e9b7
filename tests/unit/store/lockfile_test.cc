#include "daemon/store/generations/lockfile.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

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

}  // namespace
}  // namespace mlstack::testing
