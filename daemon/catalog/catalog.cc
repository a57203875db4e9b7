#include "daemon/catalog/catalog.h"

#include <absl/strings/match.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/files.h"
#include "daemon/catalog/validate.h"
#include "daemon/catalog/validate_benchmarks.h"
#include "daemon/catalog/validate_recipes.h"
#include "daemon/catalog/validate_rules.h"
#include "daemon/config/toml_reader.h"
#include "daemon/resources.h"

namespace mlstack {
namespace {

constexpr uint32_t kCatalogFormat = 1;
constexpr char kBuiltinFolder[] = "catalog/builtin";

StatusOr<std::string> ReadCheckFile(const std::string& name, const std::string& catalog_file) {
  const std::string path = name.starts_with('/') ? name : JoinPath(ParentOf(catalog_file), name);
  if (const string_view* builtin =
          Find(Resources(), std::filesystem::path(path).lexically_normal().string()))
    return std::string(*builtin);
  return ReadFile(path, kLargestToml);
}

// Runs after each file, so that a later file's `check` replaces an earlier one's `check_file`.
Status ReadScripts(Catalog& catalog, const CatalogFile& source, const Origins& origins) {
  const auto read = [&](const std::string& key, std::string& file, std::string& code) -> Status {
    if (file.empty()) return absl::OkStatus();
    if (source.remote) {
      return origins.Error(key + "_file", "cannot be used in a signed catalog",
                           StrCat("put the code in `", key.substr(key.rfind('.') + 1), "`"));
    }
    auto text = ReadCheckFile(std::exchange(file, ""), source.path);
    if (!text.ok()) {
      return origins.Error(key + "_file", StrCat("cannot be used: ", text.status().message()),
                           "give the path of a Python file, starting at the catalog's folder");
    }
    code = *std::move(text);
    return absl::OkStatus();
  };
  for (auto& [id, each] : *catalog.mutable_component()) {
    RETURN_IF_ERROR(read(StrCat("component.", id, ".check"), *each.mutable_check_file(),
                         *each.mutable_check()));
  }
  for (auto& [id, each] : *catalog.mutable_benchmark()) {
    RETURN_IF_ERROR(read(StrCat("benchmark.", id, ".script"), *each.mutable_script_file(),
                         *each.mutable_script()));
  }
  return absl::OkStatus();
}

void DropIncomplete(Catalog& catalog) {
  for (const std::string& id : SortedKeys(catalog.channel())) {
    const catalog::Channel& channel = catalog.channel().at(id);
    if (channel.index().empty() && !(channel.rocm().empty() && channel.owns().empty())) {
      catalog.mutable_channel()->erase(id);
    }
  }
  const auto is_known = [&](const std::string& id) { return catalog.component().contains(id); };
  for (size_t before = 0;
       std::exchange(before, catalog.component().size()) != catalog.component().size();) {
    for (const std::string& id : SortedKeys(catalog.component())) {
      const catalog::Component& component = catalog.component().at(id);
      if (InstallsNothing(component) || !std::ranges::all_of(component.depends(), is_known)) {
        catalog.mutable_component()->erase(id);
      }
    }
  }
}

Strings FilesIn(const Strings& folders) {
  Strings paths;
  for (const std::string& folder : folders) {
    for (const std::string& name : ListDir(folder)) {
      if (name[0] != '.') paths.push_back(JoinPath(folder, name));
    }
  }
  return paths;
}

std::string Fingerprint(const Strings& paths) {
  std::string fingerprint;
  for (const std::string& path : paths) {
    struct stat info{};
    ::stat(path.c_str(), &info);
    absl::StrAppend(&fingerprint, path, " ", info.st_ino, " ", info.st_size, " ",
                    info.st_ctim.tv_sec, ".", info.st_ctim.tv_nsec, "\n");
  }
  return fingerprint;
}

StatusOr<std::shared_ptr<const Catalog>> Load(const Strings& paths,
                                              const CatalogFile* overlay = nullptr) {
  std::vector<CatalogFile> files;
  if (overlay != nullptr) files.push_back(*overlay);
  for (const std::string& path : paths) {
    if (!absl::EndsWithIgnoreCase(path, ".toml")) continue;
    auto text = ReadFile(path, kLargestToml);
    if (!text.ok()) return BadInput(text.status().message(), "mend or remove that catalog file");
    files.push_back({.path = path, .text = *std::move(text)});
  }
  ASSIGN_OR_RETURN(const Catalog catalog, BuildCatalog(files));
  // Reflection leaves each map as a list, which its first reader converts. A copy holds only the
  // maps, so the threads that share it write nothing.
  return std::make_shared<const Catalog>(catalog);
}

}  // namespace

StatusOr<Catalog> BuildCatalog(const std::vector<CatalogFile>& files) {
  Catalog catalog;
  Origins origins;
  const auto merge = [&](const CatalogFile& file) {
    RETURN_IF_ERROR(MergeToml(file.text, file.path, kCatalogFormat, catalog, origins));
    for (auto& [id, component] : *catalog.mutable_component()) {
      if (const v1::Tier* tier = Find(file.tiers, id)) component.set_tier(*tier);
    }
    return ReadScripts(catalog, file, origins);
  };
  for (const auto& [path, text] : Resources()) {
    if (IsWithin(path, kBuiltinFolder) && absl::EndsWith(path, ".toml")) {
      RETURN_IF_ERROR(merge({.path = std::string(path), .text = std::string(text)}));
    }
  }
  for (const CatalogFile& file : files) RETURN_IF_ERROR(merge(file));
  Normalize(catalog);
  if (!files.empty() && files[0].remote && files[0].text.empty()) DropIncomplete(catalog);
  RETURN_IF_ERROR(ValidateRecipes(catalog, origins));
  RETURN_IF_ERROR(Validate(catalog, origins));
  RETURN_IF_ERROR(ValidateRules(catalog, origins));
  RETURN_IF_ERROR(ValidateBenchmarks(catalog, origins));
  return catalog;
}

StatusOr<std::string> FindComponent(const Catalog& catalog, string_view name) {
  std::string wanted = Folded(name);
  if (catalog.component().contains(wanted)) return wanted;
  const Strings ids = SortedKeys(catalog.component());
  for (const std::string& id : ids) {
    if (Contains(catalog.component().at(id).aliases(), wanted)) return id;
  }
  return Failure(Reason::kNotFound, StrCat("there is no component named `", name, "`"),
                 SuggestOr(wanted.substr(0, wanted.find_first_of("=<>[")), ids,
                           "`mlstack list` shows the components; any other package becomes one "
                           "with three lines in a site catalog (docs/catalog.md)"));
}

// The tests hold that the built-in catalog is valid.
CatalogSource::CatalogSource(Strings folders, Overlay overlay)
    : folders_(std::move(folders)),
      builtin_(Load({}).value()),
      overlay_(std::move(overlay)),
      loaded_(builtin_) {}

StatusOr<std::shared_ptr<const Catalog>> CatalogSource::Get() {
  const std::lock_guard lock(mutex_);
  const Strings paths = FilesIn(folders_);
  // What mends an error may lie outside these folders, as a check_file can.
  auto overlay = overlay_();
  if (std::string now = Fingerprint(paths);
      now != fingerprint_ || overlay != loaded_overlay_ || !loaded_.ok()) {
    fingerprint_ = std::move(now);
    loaded_overlay_ = std::move(overlay);
    loaded_ = Load(paths, loaded_overlay_.get());
  }
  return loaded_;
}

std::shared_ptr<const Catalog> CatalogSource::GetOrBuiltin() { return Get().value_or(builtin_); }

}  // namespace mlstack
