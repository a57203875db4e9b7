#include "daemon/plan/windows.h"

#include <absl/strings/str_replace.h>
#include <google/protobuf/util/json_util.h>
#include <nlohmann/json.hpp>

#include "daemon/base/resources.h"
#include "daemon/plan/builds.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::plan {

Catalog ForWindows(Catalog catalog) {
  for (auto& [id, layout] : *catalog.mutable_layout()) layout.clear_companions();
  for (auto& [id, channel] : *catalog.mutable_channel()) {
    if (!channel.windows()) channel.clear_rank();
  }
  for (auto& [id, component] : *catalog.mutable_component()) {
    catalog::Variant variant;
    if (component.on().contains("windows")) {
      variant = component.on().at("windows");
      component.clear_on();
    } else if (component.has_build() || !component.system().empty()) {
      variant.set_refuse("it has no wheels for Windows: use it in WSL2");
      component.clear_on();
    }
    if (!variant.requirements().empty()) *component.mutable_requirements() = variant.requirements();
    if (!variant.depends().empty()) *component.mutable_depends() = variant.depends();
    if (!variant.refuse().empty()) component.set_refuse(variant.refuse());
    component.clear_build();
    component.clear_system();
  }
  return catalog;
}

v1::Python WindowsPython(const Catalog& catalog) {
  const std::string& series = catalog.windows().python();
  v1::Python python;
  python.set_version(series + ".0");
  python.set_abi("cp" + absl::StrReplaceAll(series, {{".", ""}}));
  python.set_arch("win_amd64");
  return python;
}

std::string WindowsScript(const Catalog& catalog, const v1::Generation& generation) {
  worker::WindowsOrder order;
  order.set_python(catalog.windows().python());
  *order.mutable_variables() = catalog.windows().variables();
  *order.mutable_targets() = generation.recipe().targets();
  order.set_stamp(generation.recipe().stamp());
  for (const v1::Package& package : generation.packages()) {
    v1::Package& each = *order.add_packages();
    each.set_name(package.name());
    each.set_version(package.version());
    each.set_url(package.url());
    each.set_sha256(package.sha256());
    each.set_built_from_source(package.built_from_source());
    for (const catalog::Patch& patch : PatchesFor(catalog, package, true))
      *order.add_patches() = patch;
  }
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  (void)google::protobuf::util::MessageToJsonString(order, &json, options);
  // The JSON goes inside single quotes. PowerShell also takes some non-ASCII characters as such
  // quotes, so all of those are escaped.
  json = nlohmann::json::parse(json).dump(-1, ' ', true);
  return absl::StrReplaceAll(base::Resource("plan/install.ps1"),
                             {{"@ORDER@", absl::StrReplaceAll(json, {{"'", "\\u0027"}})}});
}

}  // namespace mlstack::plan
