#include "daemon/plan/kernel_needs.h"

#include "common/python/requirement.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/components.h"
#include "daemon/plan/release_set.h"

namespace mlstack::plan {

bool NeedsOwnKernels(const Catalog& catalog, const v1::Generation& generation,
                     const std::string& package) {
  for (const v1::InstalledComponent& component : generation.recipe().components()) {
    const v1::Package* main = MainPackage(catalog, component, generation.packages());
    if ((main != nullptr && main->name() == package) ||
        std::ranges::count(component.requirements(), package, RequiredName) > 0)
      return true;
  }
  return MatchesAny(package, catalog.packages().core()) && !IsOptionalMember(catalog, package);
}

std::string AdviceOnOtherChannels(const Catalog& catalog, const v1::Recipe& recipe,
                                  const std::string& gfx) {
  Strings others = ChannelsInOrder(catalog);
  std::erase_if(others, [&](const std::string& id) {
    const catalog::Channel& channel = catalog.channel().at(id);
    return id == recipe.channel() || channel.rank() == 0 || !Contains(channel.targets(), gfx);
  });
  if (others.empty()) return StrCat("give a --channel whose wheels are built for ", gfx);
  return StrCat("give --channel ", absl::StrJoin(others, " or "));
}

}  // namespace mlstack::plan
