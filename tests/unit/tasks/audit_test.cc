#include "daemon/tasks/audit/audit_task.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a row of RECORD may name a file with commas and quotes") {
  const tasks::RecordRow row =
      tasks::ParseRecordRow(R"("a,""b"".py",sha256=xyz,12)").value_or(tasks::RecordRow());
  CHECK(row.path == R"(a,"b".py)");
  CHECK(row.digest == "xyz");
  CHECK_FALSE(tasks::ParseRecordRow("no commas").has_value());
}

}  // namespace
}  // namespace mlstack::testing
