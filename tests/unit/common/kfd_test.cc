#include "common/rocm/kfd.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("targets are written with their last two digits in hex") {
  CHECK(GfxFromVersion(90010) == "gfx90a");
  CHECK(GfxFromVersion(110501) == "gfx1151");
  CHECK(OverrideValue("gfx90a") == "9.0.10");
  CHECK_FALSE(OverrideValue("gfx").has_value());
}

}  // namespace
}  // namespace mlstack::testing
