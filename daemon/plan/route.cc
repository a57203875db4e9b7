#include "daemon/plan/route.h"

#include "daemon/plan/channel.h"
#include "daemon/plan/support.h"

namespace mlstack {
namespace {

v1::InstallPart& LegFor(const v1::InstallPart& wanted, std::vector<v1::InstallPart>& legs) {
  const auto found = std::ranges::find_if(legs, [&](const v1::InstallPart& leg) {
    return leg.system() == wanted.system() && leg.stack() == wanted.stack();
  });
  return found != legs.end() ? *found : legs.emplace_back(wanted);
}

// How many GPUs a new stack would run natively, and how many at all. Absent without ROCm.
std::optional<std::pair<int, int>> GpusServed(const Catalog& catalog, const v1::Machine& machine,
                                              const ChannelRequest& request) {
  v1::Plan plan;
  if (!ChooseChannel(catalog, machine, request, nullptr, plan).ok() || !plan.recipe().has_rocm())
    return std::nullopt;
  std::pair<int, int> served;
  for (const v1::GpuIntent& gpu : plan.recipe().gpus()) {
    served.first += gpu.used() && !gpu.has_runs_as() ? 1 : 0;
    served.second += gpu.used() ? 1 : 0;
  }
  return served;
}

// Empty, for the automatic choice, if that would serve the GPUs better.
std::string PreferredChannel(const Catalog& catalog, const v1::Machine& machine,
                             const v1::RouteRequest& request) {
  if (request.preferred_channel().empty()) return "";
  const Strings targets = ToStrings(request.targets());
  const auto best = GpusServed(catalog, machine, {.targets = targets});
  const auto own =
      GpusServed(catalog, machine, {.channel = request.preferred_channel(), .targets = targets});
  const bool as_good = best && own && own->first >= best->first && own->second >= best->second;
  return as_good ? request.preferred_channel() : "";
}

}  // namespace

StatusOr<std::vector<std::pair<std::string, bool>>> ExpandNames(const Catalog& catalog,
                                                                const Strings& names) {
  std::vector<std::pair<std::string, bool>> ids;
  const auto add = [&](const std::string& id, bool named) {
    const auto known = std::ranges::find(ids, id, &std::pair<std::string, bool>::first);
    (known != ids.end() ? *known : ids.emplace_back(id, named)).second |= named;
  };
  for (std::string name : names) {
    const bool optional = name.ends_with('?');
    if (optional) name.pop_back();
    const catalog::Set* set = Find(catalog.set(), Folded(name));
    if (set != nullptr && !catalog.component().contains(Folded(name))) {
      for (const std::string& id : set->components()) add(id, false);
      continue;
    }
    ASSIGN_OR_RETURN(const std::string id, FindComponent(catalog, name));
    if (catalog.component().at(id).repair_only()) {
      return BadInput(
          StrCat(id, " is a repair, which is installed only where a check shows its fault"),
          "install or verify the component that it repairs");
    }
    add(id, !optional);
  }
  return ids;
}

StatusOr<v1::Route> RouteInstall(
    const Catalog& catalog, const v1::Machine& machine, const v1::RouteRequest& request,
    const std::function<v1::Recipe(const std::string& stack)>& active) {
  ASSIGN_OR_RETURN(const auto ids, ExpandNames(catalog, ToStrings(request.components())));
  const std::string preferred = PreferredChannel(catalog, machine, request);
  v1::Route route;
  std::vector<v1::InstallPart> legs;
  for (const auto& [id, named] : ids) {
    const catalog::Component& component = catalog.component().at(id);
    v1::InstallPart leg;
    leg.set_stack(request.stack().empty() ? component.stack() : request.stack());
    leg.set_channel(request.channel());
    const v1::Recipe before = active(leg.stack());
    if ((leg.channel().empty() || (!named && !component.channel().empty())) &&
        before.components().empty())
      leg.set_channel(component.channel());
    if (leg.channel().empty() && before.components().empty()) leg.set_channel(preferred);

    // A choice that fails is for the install itself to explain. The driver needs none.
    v1::Plan outline;
    const bool chosen =
        ChooseChannel(catalog, machine,
                      {.channel = leg.channel(), .targets = ToStrings(request.targets())},
                      before.components().empty() ? nullptr : &before, outline)
            .ok();
    std::string channel = chosen ? outline.recipe().channel() : Folded(leg.channel());
    if (!component.system().empty() && leg.channel().empty() &&
        !(chosen && outline.recipe().has_rocm()))
      channel = ChannelsInOrder(catalog).at(0);
    if (!OnChannel(catalog, id, channel).system().empty()) {
      leg.set_system(true);
      leg.set_channel(channel);
      leg.clear_stack();
    }
    const Status fit = chosen && !named ? CheckSupport(catalog, id, outline.recipe()) : Status();
    if (!named && (leg.system() || !fit.ok())) {
      route.add_notices(Printable(leg.system()
                                      ? StrCat(id, " is left out, since it would change the system")
                                      : StrCat("left out: ", fit.message())));
      continue;
    }
    LegFor(leg, legs).add_components(id);
  }
  std::ranges::stable_partition(legs, &v1::InstallPart::system);
  route.mutable_legs()->Assign(legs.begin(), legs.end());
  return route;
}

}  // namespace mlstack
