#include "daemon/base/config/config.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a configuration has defaults, and its paths start at its folder") {
  const auto config = base::ParseConfig("\uFEFFState-Dir = ' ../state/ '\r\ncatalog_dirs = []\r\n",
                                        "/srv/etc/mlstackd.toml", SystemLocations());
  REQUIRE(config.ok());
  CHECK(config->state_dir() == "/srv/state");
  CHECK(config->socket() == "/run/mlstack/mlstackd.sock");
  CHECK(config->catalog_dirs().empty());
}

}  // namespace
}  // namespace mlstack::testing
