#pragma once

#include <optional>
#include <vector>

#include "daemon/change/pipeline/resolver.h"
#include "daemon/plan/optional_members.h"
#include "daemon/plan/update.h"

namespace mlstack {

struct Solution {
  v1::Plan plan;
  // The task that resolved its packages.
  worker::ResolveTask task;
};

// Turns outlines into plans, for one job and one channel. It finds its tools once.
class Planner {
 public:
  Planner(Context& context, const Catalog& catalog, Job& job, const v1::Generation& previous,
          bool wsl)
      : context_(context), catalog_(catalog), job_(job), previous_(previous), wsl_(wsl) {}

  // `outline` has the components, the channel and the GPUs.
  StatusOr<Solution> Solve(const v1::Plan& outline, const Freedom& freedom = {});

  // The same for that Python on Windows. This machine's own runs uv, and builds for their metadata.
  StatusOr<Solution> SolveForWindows(const v1::Plan& outline, v1::Python python);

  // For a plan that has its packages already. It marks those that are stored, and builds the
  // source packages that are neither stored nor in a bundle.
  StatusOr<Solution> Adopt(v1::Plan plan, bool from_bundle, bool may_build);

  // From now on, an index that has no page for an installed package must show that it dropped it.
  void ExpectInstalled() { expects_installed_ = true; }
  // Marks the packages that their index has yanked since they were chosen. It gives up after a few
  // seconds, so that it never stops what works without a network.
  void MarkYanked(const v1::Recipe& recipe, Packages& packages);

  // One of this ABI, which uv installs if that is allowed and the machine has none.
  StatusOr<v1::Python> FindPython(const v1::Recipe& recipe, bool may_install);

 private:
  worker::Routing RoutingOf(const v1::Recipe& recipe) const;
  Status FindPythons();
  Status FindTools(const v1::Recipe& recipe);
  Status InstallIfAbsent(v1::Python& python);
  // Adds the member to a resolved plan if it fits, and otherwise a notice that says why not.
  Status TryToAdd(const ReleaseInputs& inputs, const OptionalMember& member, Solution& solution);
  Status Complete(const v1::Generation& baseline, const Freedom& freedom,
                  const Strings& also_needed, Solution& solution);

  Context& context_;
  const Catalog& catalog_;
  Job& job_;
  const v1::Generation& previous_;
  const bool wsl_;
  bool expects_installed_ = false;
  std::vector<v1::Python> pythons_;
  std::optional<v1::Python> windows_;
  std::string uv_;
  std::optional<Resolver> resolver_;
};

}  // namespace mlstack
