#include "daemon/catalog/validate_projects.h"

#include <absl/strings/match.h>
#include <re2/re2.h>

#include "common/python/requirement.h"
#include "daemon/base/url.h"
#include "daemon/catalog/validate.h"

namespace mlstack::catalog {
namespace {

Status CheckSubstitute(const std::string& key, const v1::Substitute& row, const Catalog& catalog,
                       const base::Origins& origins) {
  if (row.names().empty() ||
      (row.action() != v1::CHANGE_ACTION_UNSPECIFIED && row.reason().empty()))
    return origins.Error(key, "is incomplete", "give it `names`, and with an `action` a `reason`");
  if (!row.package().empty() && RequiredName(row.package()) != row.package())
    return origins.Error(key + ".package", "is not the name of a package",
                         "put its range in `versions`");
  // Every user can read a substitute.
  if (!row.index().empty() &&
      (!base::IsIndexUrl(row.index()) || absl::StrContains(row.index(), '@')))
    return origins.Error(key + ".index", "is not an http or https URL without a login",
                         "keep each user's login in ~/.netrc");
  for (const std::string& gfx : row.targets()) {
    if (catalog.target().contains(gfx)) continue;
    return origins.Error(key + ".targets", StrCat("names `", gfx, "`, which is not a known target"),
                         "name it like gfx1100");
  }
  std::map<std::string, std::string> ranges = {{"rocm", row.rocm()},
                                               {"torch", row.torch()},
                                               {"python", row.python()},
                                               {"versions", row.versions()}};
  for (const auto& [series, range] : row.with_torch()) ranges["with_torch." + series] = range;
  for (const auto& [name, range] : ranges) {
    if (Specifier::Parse(range)) continue;
    return origins.Error(StrCat(key, ".", name), "is not a range of versions",
                         R"(write it like ">=1.2,<2")");
  }
  return absl::OkStatus();
}

}  // namespace

Status ValidateProjects(Catalog& catalog, const base::Origins& origins) {
  for (const std::string& id : SortedKeys(catalog.substitute())) {
    const std::string key = StrCat("substitute.", id);
    if (!IsIdentifier(id)) return origins.Error(key, "is not a valid name", kIdentifierRule);
    v1::Substitute& row = catalog.mutable_substitute()->at(id);
    for (std::string& name : *row.mutable_names()) name = NormalName(name);
    for (std::string& name : *row.mutable_provides()) name = NormalName(name);
    for (std::string& gfx : *row.mutable_targets()) gfx = Folded(gfx);
    row.set_package(NormalName(row.package()));
    row.set_component(Folded(row.component()));
    RETURN_IF_ERROR(CheckSubstitute(key, row, catalog, origins));
  }
  for (const auto& [id, sign] : catalog.projects().code()) {
    const RE2 pattern(sign.pattern(), RE2::Quiet);
    if (pattern.ok() && !sign.files().empty() && !sign.message().empty()) continue;
    return origins.Error(
        StrCat("projects.code.", id),
        pattern.ok() ? "is incomplete" : StrCat("has a bad pattern: ", pattern.error()),
        "give it `files`, a `message`, and a `pattern` in RE2's syntax");
  }
  return absl::OkStatus();
}

}  // namespace mlstack::catalog
