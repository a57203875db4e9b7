#include "client/report/charts.h"

#include "tests/unit/testing.h"

namespace mlstack {
namespace {

TEST_CASE("an axis has a few round ticks that reach its largest value") {
  CHECK(AxisTicks(873) == std::vector<double>{0, 200, 400, 600, 800, 1000});
  testing::Random random;
  for (int round = 0; round < 1000; ++round) {
    const double most = static_cast<double>(1 + random.Below(999)) *
                        std::pow(10, static_cast<double>(random.Below(20)) - 10);
    const std::vector<double> ticks = AxisTicks(most);
    CHECK((ticks.size() >= 3 && ticks.size() <= 8 && ticks.back() >= most));
  }
}

}  // namespace
}  // namespace mlstack
