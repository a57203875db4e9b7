#include "daemon/store/generations/component_hook.h"

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "common/base/files.h"
#include "daemon/base/resources.h"
#include "daemon/store/generations/venv.h"

namespace mlstack::store {

Status WriteComponentHook(const Catalog& catalog, const v1::Generation& generation) {
  auto variables = nlohmann::json::array();
  auto loaders = nlohmann::json::array();
  // Dependencies come first in a recipe, so their libraries are loaded first.
  for (const v1::InstalledComponent& installed : generation.recipe().components()) {
    const catalog::Component* component = Find(catalog.component(), installed.id());
    if (component == nullptr) continue;
    for (const std::string& setting : component->variables())
      variables.push_back(Strings(absl::StrSplit(setting, absl::MaxSplits('=', 1))));
    if (!component->has_loader()) continue;
    const catalog::Loader& loader = component->loader();
    nlohmann::json& entry = loaders.emplace_back();
    entry["modules"] = ToStrings(loader.modules());
    entry["preload"] = ToStrings(loader.preload());
    entry["folders"] = ToStrings(loader.folders());
  }
  if (variables.empty() && loaders.empty()) return absl::OkStatus();

  // JSON that holds only lists, objects and strings is Python too. Without dont_write_bytecode,
  // a Python that root runs would write into the generation.
  const std::string line = StrCat(
      "import sys; before = sys.dont_write_bytecode; sys.dont_write_bytecode = True; "
      "import _mlstack_components as hook; sys.dont_write_bytecode = before; hook.apply(",
      variables.dump(), ", ", loaders.dump(), ")\n");
  const std::string site = JoinPath(generation.path(), SiteFolderOf(generation.recipe().python()));
  const auto [code, start_up] = kComponentHookFiles;
  RETURN_IF_ERROR(
      CreateFile(JoinPath(site, code), base::Resource(JoinPath("store/generations", code)), 0444));
  return CreateFile(JoinPath(site, start_up), line, 0444);
}

}  // namespace mlstack::store
