#include "common/python/report.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a report is told from other output, and device 0 counts") {
  const auto report = ParseReport(R"(mlstack-report: {"check_passed": 0})");
  REQUIRE(report);
  CHECK(report->has_check_passed());
  CHECK_FALSE(ParseReport(R"(echo mlstack-report: {"check_passed": 0})"));
  CHECK_FALSE(ParseReport(R"(mlstack-report: {"check_passed": )"));
  CHECK(IsReportLine(R"(mlstack-report: {"check_passed": )"));
}

}  // namespace
}  // namespace mlstack::testing
