#include "daemon/health/sysfs/distro.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <map>

namespace mlstack::health {
namespace {

std::string Unquoted(string_view value) {
  value = absl::StripAsciiWhitespace(value);
  if (value.empty() || (value[0] != '"' && value[0] != '\'')) return std::string(value);
  const char quote = value[0];
  std::string text;
  for (size_t i = 1; i < value.size() && value[i] != quote; ++i) {
    if (quote == '"' && value[i] == '\\' && i + 1 < value.size()) ++i;
    text += value[i];
  }
  return text;
}

}  // namespace

v1::Distro ParseDistro(string_view os_release, const Catalog& catalog) {
  std::map<std::string, std::string> fields = {{"id", "linux"}, {"name", "Linux"}};
  for (const string_view line : absl::StrSplit(absl::StripPrefix(os_release, "\uFEFF"), '\n')) {
    const std::pair<string_view, string_view> parts = absl::StrSplit(line, absl::MaxSplits('=', 1));
    std::string value = Printable(Unquoted(parts.second));
    if (!value.empty()) fields[Folded(parts.first)] = std::move(value);
  }

  v1::Distro distro;
  distro.set_id(Folded(fields["id"]));
  distro.set_name(fields.contains("pretty_name") ? fields["pretty_name"] : fields["name"]);
  const catalog::Distro* own = Find(catalog.distro(), distro.id());
  const catalog::Distro* known = own;
  for (const string_view like : absl::StrSplit(fields["id_like"], ' ', absl::SkipEmpty())) {
    if (known == nullptr) known = Find(catalog.distro(), Folded(like));
  }
  if (known != nullptr) {
    distro.set_family(known->family());
    distro.set_package_manager(known->package_manager());
    distro.set_immutable(known->immutable() || fields.contains("ostree_version"));
  }
  // Container images of rolling releases carry a build date or a placeholder there.
  if (fields.contains("version_id") && (own == nullptr || !own->rolling())) {
    distro.set_version(fields["version_id"]);
  }
  return distro;
}

}  // namespace mlstack::health
