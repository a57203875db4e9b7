#include <fcntl.h>
#include <sys/stat.h>

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("any bytes become text that cannot steer a terminal") {
  CHECK(Printable("\x1b[1;31mné\x1b[0m\tok\r\n") == "né\tok\n");
  Random random;
  for (int i = 0; i < 3000; ++i) {
    const std::string text = Printable(random.Mangle("a\x1b[2J\u009b\xe2\x80\xae€😀\x07"));
    REQUIRE(Printable(text) == text);
    REQUIRE(text.find_first_of("\x1b\x07\r") == std::string::npos);
    REQUIRE_FALSE(absl::StrContains(text, "\u009b"));
  }
}

}  // namespace
}  // namespace mlstack::testing
