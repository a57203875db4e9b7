#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/worker.pb.h"

// The decisions about packages that a catalog's recipe builds or patches.

namespace mlstack::plan {

struct SourceBuild {
  std::string component;
  std::string package;
  const catalog::Build& build;
};

std::vector<SourceBuild> SourceBuildsOf(const Catalog& catalog, const v1::Recipe& recipe);
std::optional<SourceBuild> SourceBuildFor(const Catalog& catalog, const v1::Recipe& recipe,
                                          const std::string& package);

// The package that the recipe means, given the lines of `git ls-remote`. A commit needs none.
StatusOr<v1::Package> ChooseCommit(const SourceBuild& recipe, const Strings& references);

std::vector<catalog::Patch> PatchesFor(const Catalog& catalog, const v1::Package& package,
                                       bool windows = false);

// A digest of all that decides the package's files besides its source: the recipe, the targets, the
// ROCm and the torch that it is built against, and the patches. Empty if nothing does.
std::string BuildInputsOf(const Catalog& catalog, const v1::Recipe& recipe,
                          const google::protobuf::RepeatedPtrField<v1::Package>& all,
                          const v1::Package& package);

// As many as the cores and the memory that is free both allow.
uint32_t CompileJobs(const catalog::Build& build, size_t cores, uint64_t free_bytes);

// What speaks against binaries that must use HIP, or "". `needed` are the libraries that they ask
// for.
std::string FlawInBinaries(const Catalog& catalog, const Strings& needed, bool has_kernels);

struct RepairChoice {
  // The component to add, or "".
  std::string component;
  // Why none, where the fault is known.
  std::string notice;
};
RepairChoice ChooseRepair(const Catalog& catalog, const v1::Recipe& recipe,
                          const std::string& failed, const std::string& output);

}  // namespace mlstack::plan
