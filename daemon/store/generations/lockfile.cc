#include "daemon/store/generations/lockfile.h"

#include <absl/strings/match.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>

#include <set>
#include <sstream>

#include "common/base/json.h"
#include "common/python/requirement.h"
#include "common/rocm/kfd.h"
#include "daemon/base/config/toml_text.h"
#include "daemon/base/logins.h"
#include "daemon/base/sha256.h"
#include "daemon/base/url.h"
#include "daemon/catalog/validate.h"
#include "daemon/plan/builds.h"

namespace mlstack {
namespace {

constexpr int64_t kLockFormat = 1;
constexpr char kExportAgain[] = "make it again with `mlstack export`";

template <typename Range>
std::string Array(const Range& items) {
  const auto quoted = [](std::string* out, const std::string& item) { *out += JsonString(item); };
  return StrCat("[", absl::StrJoin(items, ", ", quoted), "]");
}

std::string Key(string_view name, const std::string& value) {
  return StrCat(name, " = ", JsonString(value), "\n");
}

// A manylinux tag says what a wheel needs. Of any other native code, only that it ran here is
// known.
std::string GlibcNeeded(const v1::Generation& generation) {
  static const RE2 kTag(R"(manylinux_(\d+)_(\d+)_)");
  Version needed = *Version::Parse("2.17");
  for (const v1::Package& package : generation.packages()) {
    const std::string file = FileNameOf(package.url());
    std::string major;
    std::string minor;
    const bool untagged = package.built_from_source() || absl::StrContains(file, "-linux_");
    const std::string own = RE2::PartialMatch(file, kTag, &major, &minor)
                                ? StrCat(major, ".", minor)
                            : untagged ? generation.recipe().python().glibc()
                                       : "0";
    needed = std::max(needed, Version::Parse(own).value_or(needed));
  }
  return needed.ToString();
}

std::string RecipeText(const v1::Generation& generation) {
  const v1::Recipe& recipe = generation.recipe();
  std::string text =
      StrCat("\n[tool.mlstack]\nformat = ", kLockFormat, "\n", Key("channel", recipe.channel()),
             "targets = ", Array(recipe.targets()), "\n");
  if (recipe.has_rocm()) text += Key("rocm", recipe.rocm());
  if (recipe.has_stamp()) text += Key("stamp", recipe.stamp());
  if (recipe.has_layout()) text += Key("layout", recipe.layout());
  for (const v1::Package& package : generation.packages()) {
    if (package.name() == "torch") text += Key("torch", package.version());
  }
  absl::StrAppend(&text, "pins = ", Array(recipe.pins()), "\n\n[tool.mlstack.python]\n",
                  Key("version", recipe.python().version()), Key("abi", recipe.python().abi()),
                  Key("arch", recipe.python().arch()), Key("glibc", GlibcNeeded(generation)));
  for (const v1::InstalledComponent& component : recipe.components()) {
    absl::StrAppend(&text, "\n[[tool.mlstack.components]]\n", Key("id", component.id()),
                    "requested = ", component.requested() ? "true" : "false",
                    "\ndepends = ", Array(component.depends()),
                    "\nrequirements = ", Array(component.requirements()),
                    "\nrecommends = ", Array(component.recommends()), "\n");
  }
  std::set<std::string> rows;
  for (const v1::GpuIntent& gpu : recipe.gpus()) {
    if (!gpu.has_gfx()) continue;
    rows.insert(StrCat("\n[[tool.mlstack.gpus]]\n", Key("gfx", gpu.gfx()),
                       "used = ", gpu.used() ? "true\n" : "false\n",
                       gpu.has_runs_as() ? Key("runs_as", gpu.runs_as()) : ""));
  }
  return text + absl::StrJoin(rows, "");
}

// The keys are the fields' names, and others are skipped.
bool ReadTable(const toml::table* table, google::protobuf::Message& message) {
  if (table == nullptr) return false;
  std::ostringstream json;
  json << toml::json_formatter(*table);
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  return google::protobuf::util::JsonStringToMessage(json.str(), &message, options).ok();
}

Status BadLock(string_view problem) {
  return Failure(StrCat("the lock cannot be used: ", problem), kExportAgain);
}

StatusOr<v1::Package> ReadLockedPackage(const toml::node& node) {
  const toml::node_view view(node);
  v1::Package extras;
  ReadTable(view["tool"]["mlstack"].as_table(), extras);
  v1::Package package;
  *package.mutable_required_by() = extras.required_by();
  package.set_disk_bytes(extras.disk_bytes());
  if (IsSha256(extras.build_inputs())) package.set_build_inputs(extras.build_inputs());
  package.set_name(view["name"].value_or(""));
  package.set_version(view["version"].value_or(""));
  package.set_built_from_source(view["sdist"].is_table());
  const auto file = package.built_from_source() ? view["sdist"] : view["wheels"][0];
  package.set_url(file["url"].value_or(""));
  package.set_sha256(Folded(file["hashes"]["sha256"].value_or("")));
  package.set_size_bytes(std::max<int64_t>(file["size"].value_or(int64_t{0}), 0));
  const std::string name = OneLine(package.name(), 60);
  if (const auto vcs = view["vcs"]) {
    const auto origin =
        ParseGitUrl(StrCat("git+", vcs["url"].value_or(""), "@", vcs["commit-id"].value_or("")));
    if (!origin) return BadLock(StrCat(name, " has no commit of an http or https repository"));
    package.MergeFrom(GitPackage(package.name(), package.version(), *origin));
  } else if (!IsWebUrl(package.url())) {
    return BadLock(StrCat("the URL of ", name, " is not http or https"));
  } else {
    package.set_url(WithoutCredentials(package.url()));
  }
  if (const std::string index = view["index"].value_or(""); IsIndexUrl(index))
    package.set_index(PublicIndex(index));
  if (!IsSha256(package.sha256())) return BadLock(StrCat(name, " has no SHA-256"));
  if (!IsWellFormed(package))
    return BadLock(StrCat("the name or the version of `", name, "` is not in its normal form"));
  return package;
}

Status CheckLockedRecipe(const v1::Recipe& recipe) {
  static const RE2 kWord(R"([\w.+!-]{0,80})");
  const auto is_word = [](const std::string& text) { return RE2::FullMatch(text, kWord); };
  const auto is_requirement = [](const std::string& text) {
    return Requirement::Parse(text).has_value();
  };
  const auto is_target = [](const std::string& gfx) { return OverrideValue(gfx).has_value(); };
  const v1::Python& python = recipe.python();
  bool valid = IsIdentifier(recipe.channel()) && std::ranges::all_of(recipe.targets(), is_target) &&
               std::ranges::all_of(recipe.pins(), is_requirement) &&
               Version::Parse(python.version()) && Version::Parse(python.glibc()) &&
               std::ranges::all_of(Strings{recipe.rocm(), recipe.stamp(), recipe.layout(),
                                           python.abi(), python.arch()},
                                   is_word);
  // The length of the longest chain of dependencies from each.
  std::map<std::string, size_t> earlier;
  for (const v1::InstalledComponent& component : recipe.components()) {
    valid = valid && IsIdentifier(component.id()) && !earlier.contains(component.id()) &&
            std::ranges::all_of(component.requirements(), is_requirement) &&
            std::ranges::all_of(component.recommends(), is_requirement) &&
            std::ranges::all_of(component.depends(),
                                [&](const std::string& id) { return earlier.contains(id); });
    if (!valid) break;
    size_t chain = 1;
    for (const std::string& id : component.depends()) chain = std::max(chain, earlier.at(id) + 1);
    if (chain > kLongestChain) {
      return BadLock(StrCat("its chain of components is longer than the limit of ", kLongestChain));
    }
    earlier[component.id()] = chain;
  }
  for (const v1::GpuIntent& gpu : recipe.gpus()) {
    valid = valid && is_target(gpu.gfx()) && (!gpu.has_runs_as() || is_target(gpu.runs_as()));
  }
  return valid ? absl::OkStatus() : BadLock("[tool.mlstack] is incomplete or has been changed");
}

}  // namespace

std::string Lockfile(const v1::Generation& generation) {
  const std::string series =
      Version::Parse(generation.recipe().python().version()).value_or(Version()).Series();
  std::string text = StrCat("lock-version = \"1.0\"\ncreated-by = \"mlstack\"\n",
                            Key("requires-python", StrCat("==", series, ".*")),
                            generation.recipe().python().arch() == "win_amd64"
                                ? "environments = [\"sys_platform == 'win32'\"]\n"
                                : "",
                            generation.packages().empty() ? "packages = []\n" : "");
  for (const v1::Package& package : generation.packages()) {
    const std::string file =
        StrCat("{ name = ", JsonString(FileNameOf(package.url())),
               ", url = ", JsonString(package.url()), ", size = ", package.size_bytes(),
               ", hashes = { sha256 = ", JsonString(package.sha256()), " } }");
    std::string source =
        package.built_from_source() ? StrCat("sdist = ", file) : StrCat("wheels = [", file, "]");
    if (const auto git = ParseGitUrl(package.url()))
      source = StrCat("vcs = { type = \"git\", url = ", JsonString(git->repository),
                      ", commit-id = ", JsonString(git->commit), " }");
    absl::StrAppend(
        &text, "\n[[packages]]\n", Key("name", package.name()), Key("version", package.version()),
        package.has_index() ? Key("index", package.index()) : "", source,
        "\ntool.mlstack = { disk_bytes = ", package.disk_bytes(),
        ", required_by = ", Array(package.required_by()),
        package.has_build_inputs() ? ", build_inputs = " + JsonString(package.build_inputs()) : "",
        " }\n");
  }
  // This comes last and ends with a count, so that a lock that is cut short is never taken.
  return StrCat(text, RecipeText(generation), "\n[tool.mlstack.end]\npackages = \"",
                generation.packages_size(), "\"\n");
}

StatusOr<v1::Generation> ParseLockfile(string_view text) {
  if (text.size() > kLargestLock)
    return BadLock(StrCat("it is larger than ", FormatBytes(kLargestLock)));
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return Failure("the lock is in UTF-16, and TOML is UTF-8", "save it again as UTF-8");
  }
  const auto parsed = ParseToml(text);
  if (!parsed.ok()) return BadLock(StrCat("line ", parsed.status().message()));
  const toml::table& table = *parsed;
  const auto own = table["tool"]["mlstack"];
  if (const int64_t format = own["format"].value_or(int64_t{0}); format > kLockFormat) {
    return Failure(Reason::kNewerFormat,
                   StrCat("the lock was written by a newer mlstack (format ", format, ")"),
                   "upgrade mlstack");
  }
  const toml::array* packages = table["packages"].as_array();
  v1::Generation generation;
  v1::Recipe& recipe = *generation.mutable_recipe();
  if (packages == nullptr || own["end"]["packages"].value_or("") != StrCat(packages->size())) {
    return BadLock("it is cut short, has lost or gained a package, or was not written by mlstack");
  }
  if (!ReadTable(own.as_table(), recipe))
    return BadLock("[tool.mlstack] has a value of the wrong type");
  RETURN_IF_ERROR(CheckLockedRecipe(recipe));
  recipe.mutable_python()->clear_path();
  std::map<std::string, v1::Package> by_name;
  for (const toml::node& node : *packages) {
    ASSIGN_OR_RETURN(const v1::Package package, ReadLockedPackage(node));
    if (!by_name.emplace(package.name(), package).second)
      return BadLock(StrCat(package.name(), " is in it twice"));
    *generation.add_packages() = package;
  }
  const v1::Package* torch = Find(by_name, "torch");
  if (own["torch"].value_or(std::string()) != (torch != nullptr ? torch->version() : "")) {
    return BadLock("its manifest names another torch than its packages hold");
  }
  return generation;
}

bool IsWellFormed(const v1::Package& package) {
  const auto version = Version::Parse(package.version());
  return !package.name().empty() && RequiredName(package.name()) == package.name() && version &&
         version->ToString() == package.version() &&
         (IsWebUrl(package.url()) || ParseGitUrl(package.url()));
}

}  // namespace mlstack
