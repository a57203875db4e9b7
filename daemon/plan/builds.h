// Plans the packages that mlstack builds from source or patches: which commit to build, when to
// rebuild, and which repair to add after a failed check.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::plan {

struct SourceBuild {
  std::string component;
  std::string package;
  const catalog::Build& build;
};

std::vector<SourceBuild> SourceBuildsOf(const Catalog& catalog, const v1::Recipe& recipe);
std::optional<SourceBuild> SourceBuildFor(const Catalog& catalog, const v1::Recipe& recipe,
                                          const std::string& package);

// Chooses the commit and version to build, given the lines of `git ls-remote`. `references` may be
// empty if the build's `ref` is a commit.
StatusOr<v1::Package> ChooseCommit(const SourceBuild& source, const Strings& references);

std::vector<catalog::Patch> PatchesFor(const Catalog& catalog, const v1::Package& package,
                                       bool windows = false);

// Returns a digest of everything but the source that determines the package's files: the `build`
// table, the GPU targets, the ROCm and torch that it is built against, and the patches. Returns ""
// if the package has no `build` table and no patch.
std::string BuildInputsOf(const Catalog& catalog, const v1::Recipe& recipe,
                          const google::protobuf::RepeatedPtrField<v1::Package>& all,
                          const v1::Package& package);

// Returns how many compilers the cores and the free memory allow to run at once.
uint32_t CompileJobs(const catalog::Build& build, size_t cores, uint64_t free_bytes);

// Returns why built binaries are not a proper HIP build, or "" if they are. `needed` lists the
// shared libraries that they link to.
std::string FlawInBinaries(const Catalog& catalog, const Strings& needed, bool has_kernels);

struct RepairChoice {
  // The component to add, or "".
  std::string component;
  // The reason for the repair, or why a repair that matches the fault cannot be used.
  std::string notice;
};
RepairChoice ChooseRepair(const Catalog& catalog, const v1::Recipe& recipe,
                          const std::string& failed, const std::string& output);

}  // namespace mlstack::plan
