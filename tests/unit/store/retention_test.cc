#include "daemon/store/gc/retention.h"

#include "common/base/time.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("gc keeps the active generation, its parent, the newest and the recent ones") {
  constexpr int64_t kNow = 1'800'000'000;
  constexpr int64_t kSecondsInDay = 86'400;
  GcConfig rule;
  rule.set_keep(2);
  rule.set_keep_days(3);
  v1::Generation active;
  active.set_id(5);
  active.set_parent(2);
  const auto why = [&](uint32_t id, size_t newer, int64_t days_old) {
    v1::Generation generation;
    generation.set_id(id);
    generation.set_created(Timestamp(kNow - (days_old * kSecondsInDay)));
    return store::WhyKept(rule, generation, active, newer, kNow);
  };
  CHECK(why(5, 9, 9) == "it is active");
  CHECK(why(2, 9, 9) == "a rollback goes to it");
  CHECK(why(7, 1, 9) == "it is among the newest 2");
  CHECK(why(3, 2, 2) == "it is less than 3 days old");
  CHECK(why(3, 2, 3).empty());
}

}  // namespace
}  // namespace mlstack::testing
