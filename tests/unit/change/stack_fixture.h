// The real pipeline on a state folder of its own, with real workers and this machine's Python. Its
// components have no packages, so it needs no index.
#pragma once

#include <sys/stat.h>

#include "daemon/change/commands/commands.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {

class StackFixture {
 protected:
  static constexpr char kSiteCatalog[] = R"(
    component.unchecked.requirements = ['a']
    component.working = { requirements = ['b'], check = 'print("all is well")' }
    component.broken = { requirements = ['c'], check = 'raise SystemExit("no luck")' })";

  // Starts a job on the default stack, in place of the last one.
  jobs::Job& NewJob() {
    v1::JobSummary summary;
    summary.set_stack("default");
    job_.emplace(summary, UniqueFd()).SetDownloads(state_.Downloads());
    return *job_;
  }

  change::Change NewChange() {
    return {.job = NewJob(), .catalog = catalog_, .active = stacks_.Active("default").value()};
  }

  change::Solution PlanOf(const std::string& component) {
    change::Solution solution;
    v1::Recipe& recipe = *solution.plan.mutable_recipe();
    recipe.set_channel("pypi");
    recipe.add_components()->set_id(component);
    *recipe.mutable_python() = pythons_.Candidates(catalog_, {}, *job_).value().at(0);
    return solution;
  }

  Status Install(const std::string& component) {
    const change::Change change = NewChange();
    return pipeline_.Apply(change, PlanOf(component));
  }

  std::vector<uint32_t> Ids() const { return stacks_.Ids("default"); }

  Config MakeConfig() const {
    // Run as root, the workers are another user.
    ::chmod(folder_.path().c_str(), 0755);
    return base::ParseConfig("state_dir = 'state'\nsysroot = '.'",
                             JoinPath(folder_.path(), "mlstackd.toml"), {})
        .value();
  }

  const TempDir folder_;
  const Config config_ = MakeConfig();
  const Catalog catalog_ = catalog::BuildCatalog({{.path = "site", .text = kSiteCatalog}}).value();
  const store::StateFolder state_ = store::StateFolder::Claim(config_.state_dir()).value();
  const std::unique_ptr<store::Database> database_ =
      store::Database::Open(state_.PathOf("state.db")).value();
  const std::unique_ptr<jobs::Workers> workers_ =
      jobs::Workers::Create(config_, state_.Temporary()).value();
  const store::Store store_{state_.PathOf("store")};
  store::Stacks stacks_{state_.PathOf("stacks"), *database_};
  catalog::CatalogSource catalogs_{Strings()};
  health::Scanner scanner_{config_.sysroot(), catalogs_, std::chrono::seconds(5)};
  health::ProcessFinder processes_{config_.sysroot(), std::chrono::seconds(5)};
  health::Monitor monitor_{config_, catalogs_, scanner_};
  probes::Prober prober_{config_, catalogs_, *workers_, scanner_, monitor_, processes_};
  change::Auditor auditor_{*workers_, store_, stacks_, state_.Temporary()};
  change::Checker checker_{*workers_, scanner_, prober_, *database_};
  change::Pipeline pipeline_{config_, *workers_, store_, stacks_, auditor_, checker_};
  change::Pythons pythons_{config_, *workers_};
  std::optional<jobs::Job> job_;
};

}  // namespace mlstack::testing
