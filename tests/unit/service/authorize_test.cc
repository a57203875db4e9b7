#include "daemon/service/authorize.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "mlstack/v1/health.pb.h"
#include "mlstack/v1/rules.pb.h"
#include "mlstack/v1/stack.pb.h"
#include "mlstack/v1/upkeep.pb.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("every RPC has a rule, and a request type of its own") {
  int methods = 0;
  for (const auto* file : {v1::Machine::descriptor()->file(), v1::Plan::descriptor()->file(),
                           v1::History::descriptor()->file(), v1::Health::descriptor()->file(),
                           v1::Pins::descriptor()->file(), v1::Rules::descriptor()->file()}) {
    std::set<const void*> requests;
    for (int i = 0; i < file->service(0)->method_count(); ++i, ++methods) {
      const auto& method = *file->service(0)->method(i);
      CAPTURE(method.name());
      CHECK(requests.insert(method.input_type()).second);
      CHECK(service::AccessFor(*method.input_type()) != v1::ACCESS_UNSPECIFIED);
    }
  }
  CHECK(methods > 10);
  CHECK(service::AccessFor(*v1::RollbackRequest::descriptor()) == v1::ACCESS_MANAGE_STACKS);
}

TEST_CASE("the gate lets through only whom it should") {
  std::string asked;
  const auto decide = [&](v1::Access access, uid_t uid, const StatusOr<base::PolkitAnswer>& answer,
                          uid_t daemon = 0) {
    const auto ask = [&](const std::string& action) {
      asked = action;
      return answer;
    };
    return service::Authorize(access, {.uid = uid, .pid = 42}, daemon, ask).code();
  };
  using absl::StatusCode;
  const Status no_polkit = Failure(Reason::kUnavailable, "no bus");
  CHECK(decide(v1::ACCESS_UNSPECIFIED, 0, base::PolkitAnswer::kYes) ==
        StatusCode::kPermissionDenied);
  CHECK(decide(v1::ACCESS_READ, 1000, no_polkit) == StatusCode::kOk);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 0, no_polkit) == StatusCode::kOk);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1000, no_polkit, 1000) == StatusCode::kOk);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1001, base::PolkitAnswer::kYes, 1000) ==
        StatusCode::kPermissionDenied);
  CHECK(asked.empty());
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1000, no_polkit) == StatusCode::kPermissionDenied);
  CHECK(decide(v1::ACCESS_MANAGE_STACKS, 1000, base::PolkitAnswer::kNeedsPassword) ==
        StatusCode::kUnauthenticated);
  CHECK(decide(v1::ACCESS_RUN_PROBES, 1000, base::PolkitAnswer::kYes) == StatusCode::kOk);
  CHECK(asked == "org.mlstack.run-probes");
}

}  // namespace
}  // namespace mlstack::testing
