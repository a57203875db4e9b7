#include "daemon/catalog/bans.h"

namespace mlstack::catalog {
namespace {

// Returns the component to ban. If only the unusable catalog defined it, a stub is added, so that
// importing a lock cannot bring the component in.
catalog::Component& Banned(Catalog& catalog, const std::string& id) {
  const bool is_new = !catalog.component().contains(id);
  catalog::Component& component = (*catalog.mutable_component())[id];
  if (is_new) component.add_requirements(id);
  return component;
}

}  // namespace

Status MergeBans(const CatalogFile& file, Catalog& catalog, base::Origins& origins) {
  for (const std::string& text : file.bans) {
    // A rule may change only some keys of an earlier one.
    Catalog site;
    *site.mutable_known_bad() = catalog.known_bad();
    RETURN_IF_ERROR(base::MergeKnownToml(text, file.path, site, origins));
    *catalog.mutable_known_bad() = site.known_bad();
    for (const auto& [id, source] : site.component()) {
      if (source.tier() == v1::TIER_BLOCKED) Banned(catalog, id).set_tier(v1::TIER_BLOCKED);
      if (!source.refuse().empty()) Banned(catalog, id).set_refuse(source.refuse());
      if (!catalog.component().contains(id)) continue;
      for (const auto& [where, variant] : source.on()) {
        if (variant.refuse().empty()) continue;
        (*catalog.mutable_component()->at(id).mutable_on())[where].set_refuse(variant.refuse());
      }
    }
  }
  if (file.bans.empty()) return absl::OkStatus();
  for (const auto& [id, tier] : file.tiers) {
    if (tier == v1::TIER_BLOCKED) Banned(catalog, id).set_tier(tier);
  }
  return absl::OkStatus();
}

void DropStrayRefusals(Catalog& catalog) {
  for (auto& [id, component] : *catalog.mutable_component()) {
    for (const std::string& where : SortedKeys(component.on())) {
      const bool is_known = where == "cpu" || where == "windows" ||
                            catalog.channel().contains(where) || catalog.layout().contains(where);
      if (!is_known && !component.on().at(where).refuse().empty())
        component.mutable_on()->erase(where);
    }
  }
}

}  // namespace mlstack::catalog
