#include "client/shell/env_file.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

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

}  // namespace
}  // namespace mlstack::testing
