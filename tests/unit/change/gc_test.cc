#include <fcntl.h>

#include "tests/unit/change/stack_fixture.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

// Of five generations, gc may remove the first three.
class GcFixture : public StackFixture {
 protected:
  GcFixture() {
    for (int i = 0; i < 5; ++i) REQUIRE(Install("unchecked").ok());
    folder_.Write("state/store/unused-1-0/file");
  }

  void Collect(bool dry_run = false) {
    v1::CollectRequest request;
    request.set_dry_run(dry_run);
    store::Leases leases(state_.PathOf("leases"));
    REQUIRE(change::Collect(GcConfig(), state_, stacks_, store_, leases, request, NewJob()).ok());
  }
};

TEST_CASE_METHOD(GcFixture, "gc removes what nothing keeps, and its dry run removes nothing") {
  Collect(true);
  CHECK(Ids().size() == 5);
  CHECK(store_.Keys().size() == 1);
  Collect();
  CHECK(Ids() == std::vector<uint32_t>{4, 5});
  CHECK(store_.Keys().empty());
}

TEST_CASE_METHOD(GcFixture, "gc keeps a generation that is leased, or that has a file open") {
  v1::Lease lease;
  lease.set_holder("/home/user/venv");
  lease.set_stack("default");
  lease.set_generation(1);
  REQUIRE(store::Leases(state_.PathOf("leases")).Take(lease, absl::OkStatus).ok());
  const auto file = Open(JoinPath(stacks_.PathOf("default", 3), "pyvenv.cfg"), O_RDONLY);
  Collect();
  CHECK(Ids() == std::vector<uint32_t>{1, 3, 4, 5});
}

TEST_CASE_METHOD(GcFixture, "gc keeps every generation while a lease cannot be read") {
  folder_.Write("state/leases/1000-damaged.json", "{");
  Collect();
  CHECK(Ids().size() == 5);
}

}  // namespace
}  // namespace mlstack::testing
