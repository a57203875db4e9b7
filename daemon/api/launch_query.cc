#include "common/packaging/requirement.h"
#include "daemon/api/queries.h"

namespace mlstack {

StatusOr<v1::Launch> Answer(Context& context, const v1::GetLaunchRequest& request) {
  ASSIGN_OR_RETURN(const std::string stack, StackName(request.stack()));
  ASSIGN_OR_RETURN(
      const v1::Generation active,
      context.stacks->GetOrActive(stack, request.has_generation(), request.generation()));
  v1::Launch launch;
  launch.set_stack(stack);
  launch.set_generation(active.id());
  launch.set_path(active.path());
  launch.set_current(context.stacks->CurrentLink(stack));
  *launch.mutable_gpus() = active.recipe().gpus();
  launch.set_sysroot(context.config.sysroot());
  *launch.mutable_python() = active.recipe().python();
  const auto catalog = context.catalog->GetOrBuiltin();
  for (const v1::Package& package : active.packages()) {
    if (!MatchesAny(package.name(), catalog->packages().core())) continue;
    *launch.add_core() = package;
    for (const std::string& name : catalog->packages().triton()) {
      if (Contains(catalog->packages().triton(), package.name()) && name != package.name())
        launch.add_rivals(name);
    }
  }
  return launch;
}

}  // namespace mlstack
