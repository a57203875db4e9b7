#include "daemon/generation/lockfile.h"

#include "common/json.h"
#include "daemon/net/url.h"
#include "daemon/packaging/version.h"

namespace mlstack {
namespace {

template <typename Range>
std::string Array(const Range& items) {
  const auto quoted = [](std::string* out, const std::string& item) { *out += JsonString(item); };
  return StrCat("[", absl::StrJoin(items, ", ", quoted), "]");
}

}  // namespace

std::string Lockfile(const v1::Generation& generation) {
  const v1::Recipe& recipe = generation.recipe();
  const std::string series = Version::Parse(recipe.python().version()).value_or(Version()).Series();
  std::string text = StrCat("lock-version = \"1.0\"\ncreated-by = \"mlstack\"\nrequires-python = ",
                            JsonString(StrCat("==", series, ".*")), "\n",
                            generation.packages().empty() ? "packages = []\n" : "");
  for (const v1::Package& package : generation.packages()) {
    const std::string file =
        StrCat("{ name = ", JsonString(FileNameOf(package.url())),
               ", url = ", JsonString(package.url()), ", size = ", package.size_bytes(),
               ", hashes = { sha256 = ", JsonString(package.sha256()), " } }");
    absl::StrAppend(
        &text, "\n[[packages]]\nname = ", JsonString(package.name()),
        "\nversion = ", JsonString(package.version()), "\n",
        package.built_from_source() ? StrCat("sdist = ", file) : StrCat("wheels = [", file, "]"),
        "\n");
  }
  Strings components;
  for (const auto& component : recipe.components()) components.push_back(component.id());
  absl::StrAppend(&text, "\n[tool.mlstack]\nformat = 1\nchannel = ", JsonString(recipe.channel()),
                  "\ntargets = ", Array(recipe.targets()), "\ncomponents = ", Array(components),
                  "\n");
  return text;
}

}  // namespace mlstack
