#include "tests/unit/change/stack_fixture.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE_METHOD(StackFixture, "a change that passes its checks becomes the active generation") {
  CHECK_FALSE(stacks_.Active("default").value());
  REQUIRE(Install("unchecked").ok());
  CHECK_FALSE(stacks_.RequireActive("default")->has_parent());
  REQUIRE(Install("working").ok());
  const v1::Generation active = stacks_.RequireActive("default").value();
  CHECK(active.id() == 2);
  CHECK(active.parent() == 1);
  CHECK(active.checks(0).outcome() == v1::OUTCOME_PASS);
  CHECK(active.checks(0).detail() == "all is well");
}

TEST_CASE_METHOD(StackFixture, "a failed check leaves the stack as it was") {
  REQUIRE(Install("unchecked").ok());
  const Status status = Install("broken");
  CHECK(Is(Reason::kCheckFailed, status));
  CHECK(Says(status, "no luck"));
  CHECK(Says(status, "generation 1 is still active"));
  CHECK(Ids() == std::vector<uint32_t>{1});
}

TEST_CASE_METHOD(StackFixture, "only the plan that was agreed to is applied") {
  change::Change change = NewChange();
  change.dry_run = true;
  REQUIRE(pipeline_.Apply(change, PlanOf("unchecked")).ok());
  v1::InstallRequest to_plan;
  to_plan.set_plan_digest(change.job.result().plan().digest());
  v1::InstallRequest to_nothing;
  to_nothing.set_expects_no_plan(true);

  change.dry_run = false;
  change.needs_consent = true;
  CHECK(Is(Reason::kNeedsConsent, pipeline_.Apply(change, PlanOf("unchecked"))));
  change.agreement = change::Agreement::In(to_nothing);
  CHECK(Is(Reason::kChanged, pipeline_.Apply(change, PlanOf("unchecked"))));
  change.agreement = change::Agreement::In(to_plan);
  CHECK(Is(Reason::kChanged, pipeline_.Apply(change, PlanOf("working"))));
  CHECK(Ids().empty());
  CHECK(pipeline_.Apply(change, PlanOf("unchecked")).ok());
  CHECK(Ids() == std::vector<uint32_t>{1});
}

TEST_CASE_METHOD(StackFixture, "a change does not undo a rollback that was made while it ran") {
  REQUIRE(Install("unchecked").ok());
  REQUIRE(Install("unchecked").ok());
  const change::Change change = NewChange();
  REQUIRE(stacks_.Switch("default", 1).ok());
  CHECK(Says(pipeline_.Apply(change, PlanOf("unchecked")), "rolled back to generation 1"));
  CHECK(stacks_.ActiveId("default") == 1U);
}

}  // namespace
}  // namespace mlstack::testing
