#include "daemon/plan/offers.h"

#include "common/python/requirement.h"
#include "daemon/plan/support.h"

namespace mlstack::plan {
namespace {

bool ServesRecipe(const v1::Substitute& row, const v1::Recipe& recipe) {
  if (row.rocm().empty() && row.targets().empty()) return true;
  const auto is_listed = [&](const std::string& gfx) { return Contains(row.targets(), gfx); };
  return recipe.has_rocm() && Satisfies(recipe.rocm(), row.rocm()) &&
         (row.targets().empty() || std::ranges::all_of(recipe.targets(), is_listed));
}

// Returns why the component cannot be part of a stack with this recipe, or "".
std::string WhyNotInstallable(const Catalog& catalog, const std::string& id,
                              const v1::Recipe& recipe) {
  if (!catalog.component().contains(id)) return StrCat("the catalog has no component ", id);
  if (catalog.component().at(id).tier() == v1::TIER_BLOCKED)
    return StrCat("component ", id, " is blocked in the catalog");
  return std::string(CheckSupport(catalog, id, recipe).message());
}

template <typename Names>
v1::Substitute RowFor(const Names& names, v1::ChangeAction action, const std::string& reason) {
  v1::Substitute row;
  row.mutable_names()->Assign(names.begin(), names.end());
  row.set_action(action);
  row.set_reason(reason);
  return row;
}

// The rules that every venv follows anyway, for names that no substitute covers.
void AddGeneralRows(const Catalog& catalog, const v1::Recipe& recipe, v1::StackOffer& offer) {
  const catalog::Packages& packages = catalog.packages();
  Strings owned = ToStrings(packages.core());
  if (const catalog::Channel* channel = Find(catalog.channel(), recipe.channel())) {
    std::ranges::copy(channel->owns(), std::back_inserter(owned));
    std::ranges::move(SortedKeys(channel->indexes()), std::back_inserter(owned));
  }
  (*offer.add_substitutes() = RowFor(owned, v1::CHANGE_ACTION_UNSPECIFIED, ""))
      .set_if_installed(true);
  (*offer.add_substitutes() = RowFor(
       owned, v1::CHANGE_ACTION_UNAVAILABLE,
       StrCat("only the build of channel ", recipe.channel(), " will do, and the stack lacks it")))
      .set_loss("If the channel has it, add it with `mlstack install --package`, and sync again.");
  (*offer.add_substitutes() = RowFor(packages.harmless(), v1::CHANGE_ACTION_UNSPECIFIED, ""))
      .set_keeps_name(true);
  *offer.add_substitutes() =
      RowFor(packages.cuda_on_pypi(), v1::CHANGE_ACTION_UNAVAILABLE, "PyPI's build is for CUDA");
  *offer.add_substitutes() = RowFor(packages.cuda(), v1::CHANGE_ACTION_UNAVAILABLE,
                                    "it works only with CUDA, and no substitute is known");
}

bool HasKernelsFor(const v1::Recipe& recipe, const v1::Recipe& wanted) {
  return std::ranges::all_of(wanted.gpus(), [&](const v1::GpuIntent& gpu) {
    return !gpu.used() || std::ranges::any_of(recipe.gpus(), [&](const v1::GpuIntent& own) {
      return own.used() && own.gfx() == gpu.gfx();
    });
  });
}

}  // namespace

v1::StackOffer OfferFor(const Catalog& catalog, const v1::Recipe& recipe) {
  v1::StackOffer offer;
  offer.set_channel(recipe.channel());
  Strings ids = SortedKeys(catalog.substitute());
  std::ranges::stable_sort(
      ids, {}, [&](const std::string& id) { return catalog.substitute().at(id).rank(); });
  // If no later row stands in for a component that cannot be had, these say why.
  std::vector<v1::Substitute> lacking;
  for (const std::string& id : ids) {
    v1::Substitute row = catalog.substitute().at(id);
    if (!ServesRecipe(row, recipe)) continue;
    if (!row.component().empty() && !row.if_installed()) {
      if (const std::string why = WhyNotInstallable(catalog, row.component(), recipe);
          !why.empty()) {
        lacking.push_back(RowFor(row.names(), v1::CHANGE_ACTION_UNAVAILABLE, Printable(why)));
        continue;
      }
      if (row.python().empty()) row.set_python(catalog.component().at(row.component()).python());
    }
    *offer.add_substitutes() = std::move(row);
  }
  offer.mutable_substitutes()->Add(lacking.begin(), lacking.end());
  AddGeneralRows(catalog, recipe, offer);
  return offer;
}

v1::StackOffer OfferFor(const Catalog& catalog, const v1::Generation& generation,
                        const v1::Recipe& wanted, const std::string& channel) {
  const v1::Recipe& recipe = generation.recipe();
  v1::StackOffer offer = OfferFor(catalog, recipe);
  *offer.mutable_generation() = generation;
  offer.set_serves(HasKernelsFor(recipe, wanted) &&
                   (channel.empty() || channel == recipe.channel()));
  v1::TorchBuild& build = *offer.add_builds();
  build.set_python(recipe.python().version());
  for (const v1::Package& package : generation.packages()) {
    if (package.name() == catalog.packages().anchor() ||
        catalog.packages().pairs().contains(package.name()))
      (*build.mutable_versions())[package.name()] = package.version();
  }
  return offer;
}

}  // namespace mlstack::plan
