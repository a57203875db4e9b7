#include "daemon/service/job_titles.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("a job's title reads like its command line") {
  v1::InstallRequest install;
  install.add_components(" PyTorch");
  install.set_channel("Stable");
  install.add_targets("gfx942");
  CHECK(service::TitleOf(install).action == "install pytorch --channel stable --target gfx942");
  CHECK(service::TitleOf(install).lane == jobs::Lane::kChange);
}

TEST_CASE("a dry run is marked as one however long its title, and need not wait for changes") {
  v1::UpdateRequest scan;
  scan.add_components(std::string(1000, 'x') + "\n\x1b[2J");
  scan.set_scan_only(true);
  const service::JobTitle title = service::TitleOf(scan);
  CHECK(title.action.ends_with("x --dry-run"));
  CHECK(title.action.size() < 250);
  CHECK(title.lane == jobs::Lane::kPlan);
}

}  // namespace
}  // namespace mlstack::testing
