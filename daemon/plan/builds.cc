#include "daemon/plan/builds.h"

#include <absl/strings/str_split.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include "common/python/requirement.h"
#include "daemon/base/git_url.h"
#include "daemon/base/sha256.h"
#include "daemon/base/url.h"
#include "daemon/plan/components.h"
#include "daemon/plan/support.h"

namespace mlstack::plan {
namespace {

// An annotated tag is listed twice, and the second line has its commit.
std::map<std::string, std::string> CommitsByName(const Strings& references) {
  static const RE2 kLine(R"(([0-9a-f]{40})\s+(\S+?)(?:\^\{\})?)");
  std::map<std::string, std::string> commits;
  for (const std::string& line : references) {
    std::string commit;
    std::string name;
    if (RE2::FullMatch(line, kLine, &commit, &name)) commits[name] = commit;
  }
  return commits;
}

// 2.8.3 in "v2.8.3", and 9222 in "b9222".
std::optional<Version> VersionInTag(const std::string& tag) {
  const size_t digit = tag.find_first_of("0123456789");
  return digit == std::string::npos ? std::nullopt : Version::Parse(tag.substr(digit));
}

}  // namespace

std::vector<SourceBuild> SourceBuildsOf(const Catalog& catalog, const v1::Recipe& recipe) {
  std::vector<SourceBuild> builds;
  for (const v1::InstalledComponent& installed : recipe.components()) {
    const catalog::Component* known = Find(catalog.component(), installed.id());
    if (known == nullptr || !known->has_build() || installed.requirements().empty()) continue;
    builds.push_back({.component = installed.id(),
                      .package = RequiredName(installed.requirements(0)),
                      .build = known->build()});
  }
  return builds;
}

std::optional<SourceBuild> SourceBuildFor(const Catalog& catalog, const v1::Recipe& recipe,
                                          const std::string& package) {
  for (const SourceBuild& each : SourceBuildsOf(catalog, recipe)) {
    if (each.package == package) return each;
  }
  return std::nullopt;
}

StatusOr<v1::Package> ChooseCommit(const SourceBuild& source, const Strings& references) {
  const catalog::Build& build = source.build;
  const auto commits = CommitsByName(references);
  const auto found = [&](const std::string& version, const std::string& commit) {
    return base::GitPackage(source.package, Version::Parse(version)->ToString(),
                            {build.git(), commit});
  };
  const auto untagged = [&](const std::string& commit) {
    return found(
        StrCat(build.version().empty() ? "0" : build.version(), "+g", commit.substr(0, 10)),
        commit);
  };
  if (base::IsCommit(build.ref())) return untagged(build.ref());
  std::optional<std::pair<Version, std::string>> newest;
  for (const auto& [name, commit] : commits) {
    const std::string tag = name.starts_with("refs/tags/") ? name.substr(sizeof("refs/tags")) : "";
    const auto version = VersionInTag(tag);
    if (build.ref().empty() ? build.tags().empty() && name == "HEAD"
                            : name == "refs/heads/" + build.ref())
      return untagged(commit);
    if (!tag.empty() && tag == build.ref())
      return version ? found(version->ToString(), commit) : untagged(commit);
    if (!build.ref().empty() || !version || version->IsPrerelease() ||
        ::fnmatch(build.tags().c_str(), tag.c_str(), 0) != 0) {
      continue;
    }
    if (!newest || newest->first < *version) newest = {*version, commit};
  }
  if (newest) return found(newest->first.ToString(), newest->second);
  return Failure(Reason::kUnsolvable,
                 StrCat(base::WithoutCredentials(build.git()), " has no ",
                        build.ref().empty() ? "release whose tag is like " + build.tags()
                                            : "branch or tag named " + build.ref()),
                 StrCat("set component.", source.component,
                        ".build.ref in a site catalog; a commit needs all 40 digits"));
}

std::vector<catalog::Patch> PatchesFor(const Catalog& catalog, const v1::Package& package,
                                       bool windows) {
  std::vector<catalog::Patch> patches;
  for (const std::string& id : SortedKeys(catalog.patch())) {
    const catalog::Patch& patch = catalog.patch().at(id);
    if (patch.windows() == windows && patch.package() == package.name() &&
        Satisfies(package.version(), patch.versions()))
      patches.push_back(patch);
  }
  return patches;
}

std::string BuildInputsOf(const Catalog& catalog, const v1::Recipe& recipe,
                          const google::protobuf::RepeatedPtrField<v1::Package>& all,
                          const v1::Package& package) {
  Strings parts;
  for (const catalog::Patch& patch : PatchesFor(catalog, package))
    parts.insert(parts.end(), {patch.file(), patch.sha256(), patch.old(), patch.new_()});
  if (const auto own = SourceBuildFor(catalog, recipe, package.name())) {
    catalog::Build build = own->build;
    // These keys only locate the source or limit the compile jobs, so they stay out of the digest.
    build.clear_git();
    build.clear_ref();
    build.clear_tags();
    build.clear_memory_gb();
    for (const std::string& tool : SortedKeys(build.tools()))
      parts.push_back(tool + build.tools().at(tool).sha256());
    build.clear_tools();
    parts.insert(parts.end(), {own->component, build.SerializeAsString()});
    if (build.sdk()) parts.insert(parts.end(), {recipe.rocm(), Commas(recipe.targets())});
    // Without `build_requires`, a wheel's own build requirements apply, and may include torch.
    const std::string& anchor = catalog.packages().anchor();
    const auto torch = std::ranges::find(all, anchor, &v1::Package::name);
    const bool uses_torch =
        build.build_requires().empty()
            ? build.kind() == "wheel"
            : std::ranges::count(build.build_requires(), anchor, RequiredName) > 0;
    if (uses_torch && torch != all.end())
      parts.insert(parts.end(), {torch->version(), Commas(recipe.targets())});
  }
  return parts.empty() ? "" : base::Sha256Of(absl::StrJoin(parts, string_view("\0", 1)));
}

uint32_t CompileJobs(const catalog::Build& build, size_t cores, uint64_t free_bytes) {
  const uint64_t each = uint64_t{std::max(build.memory_gb(), 1U)} << 30U;
  return std::clamp<uint64_t>(free_bytes / each, 1, std::max<size_t>(cores, 1));
}

std::string FlawInBinaries(const Catalog& catalog, const Strings& needed, bool has_kernels) {
  for (const std::string& library : needed) {
    if (MatchesAny(NormalName(library), catalog.runtimes().cuda_libraries()))
      return StrCat("need ", library, ", which is CUDA's");
  }
  if (std::ranges::none_of(needed, [&](const std::string& library) {
        return MatchesAny(NormalName(library), catalog.runtimes().hip_libraries());
      })) {
    return "do not use HIP";
  }
  return has_kernels ? "" : "hold no GPU kernels";
}

RepairChoice ChooseRepair(const Catalog& catalog, const v1::Recipe& recipe,
                          const std::string& failed, const std::string& output) {
  const auto shows = [&](const std::string& pattern) {
    return RE2::PartialMatch(output, "(?is)" + pattern);
  };
  RepairChoice choice;
  for (const std::string& id : SortedKeys(catalog.repair())) {
    const catalog::Repair& repair = catalog.repair().at(id);
    if (repair.component() != failed || !std::ranges::all_of(repair.when(), shows) ||
        std::ranges::any_of(repair.unless(), shows) ||
        FindInstalled(recipe, repair.adds()) != nullptr) {
      continue;
    }
    const Status fits = CheckSupport(catalog, repair.adds(), recipe);
    if (fits.ok()) return {.component = repair.adds(), .notice = repair.reason()};
    choice.notice =
        StrCat(repair.reason(), ", but its repair does not fit this stack: ", fits.message());
  }
  return choice;
}

}  // namespace mlstack::plan
