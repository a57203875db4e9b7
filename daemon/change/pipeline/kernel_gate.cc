#include "daemon/change/pipeline/kernel_gate.h"

#include "common/base/files.h"
#include "common/python/requirement.h"
#include "daemon/plan/builds.h"
#include "daemon/plan/kernel_needs.h"
#include "daemon/store/generations/venv.h"
#include "daemon/store/store.h"
#include "gpu/kernels.h"
#include "gpu/target_id.h"
#include "gpu/tensile.h"

namespace mlstack::change {
namespace {

// Lists the package's files that may hold kernels, or all of them with `programs`. The paths are
// the generation's, not the store's, since a library finds its archives in other packages.
worker::Files FilesOf(const store::Store& store, const v1::Package& package,
                      const std::string& site, bool programs) {
  const std::string stored = JoinPath(store.PathOf(package.store_key()), store::kSiteFolder);
  worker::Files files;
  files.set_list_needed(programs);
  ForEachFile(stored, [&](const std::string& path, string_view name) {
    if ((programs || MayHoldKernels(name)) && path == Printable(path))
      files.add_paths(site + path.substr(stored.size()));
  });
  return files;
}

std::string SitePath(const v1::Generation& generation) {
  return JoinPath(generation.path(), store::SiteFolderOf(generation.recipe().python()));
}

// Whether the previous generation had this very package, for the same GPUs.
bool WasAccepted(const v1::Generation& previous, const v1::Generation& generation,
                 const v1::Package& package) {
  return std::ranges::equal(generation.recipe().targets(), previous.recipe().targets()) &&
         std::ranges::count(previous.packages(), package.store_key(), &v1::Package::store_key) > 0;
}

// On AMD's index, rocBLAS and its Tensile libraries come in different wheels, so this looks at the
// linked generation.
Status CheckRocblas(const store::Store& store, const Catalog& catalog,
                    const v1::Generation& previous, const v1::Generation& generation) {
  const auto is_core = [&](const v1::Package& package) {
    return MatchesAny(package.name(), catalog.packages().core());
  };
  const auto is_new_core = [&](const v1::Package& package) {
    return is_core(package) && !WasAccepted(previous, generation, package);
  };
  if (MatchesAny(kRocblas, catalog.libraries().optional_kernels()) ||
      std::ranges::none_of(generation.packages(), is_new_core))
    return absl::OkStatus();
  const v1::Package* owner = nullptr;
  Strings folders;
  for (const v1::Package& package : generation.packages()) {
    if (!is_core(package)) continue;
    const worker::Files files = FilesOf(store, package, SitePath(generation), false);
    for (const std::string& path : files.paths()) {
      const auto folder = TensileFolderOf(path);
      if (!folder) continue;
      folders.push_back(*folder);
      owner = &package;
    }
  }
  const Strings served = TensileTargets(folders);
  for (const std::string& gfx : generation.recipe().targets()) {
    if (owner == nullptr || AnyRunsOn(served, gfx)) continue;
    return Failure(
        Reason::kRefused,
        StrCat("refused: ", owner->name(), " ", owner->version(), " has no BLAS kernels for ", gfx,
               ", so the first matrix product would abort: its ",
               OneLine(DescribeTensileTargets(served), 600)),
        StrCat("nothing was activated; ",
               plan::AdviceOnOtherChannels(catalog, generation.recipe(), gfx),
               "; if you supply the files "
               "yourself, add ",
               kRocblas, " to libraries.optional_kernels in a site catalog"));
  }
  return absl::OkStatus();
}

Status CheckPackages(jobs::Workers& workers, const store::Store& store, const Catalog& catalog,
                     const v1::Generation& previous, const v1::Generation& generation,
                     jobs::Job& job) {
  worker::Task task;
  worker::InspectTask& inspect = *task.mutable_inspect();
  *inspect.mutable_decisive() = catalog.libraries().decisive();
  for (const v1::Package& package : generation.packages()) {
    const auto source = plan::SourceBuildFor(catalog, generation.recipe(), package.name());
    const bool programs = source && source->build.kind() == "cmake" && source->build.sdk();
    if (WasAccepted(previous, generation, package) ||
        MatchesAny(package.name(), catalog.libraries().optional_kernels()))
      continue;
    worker::Files files = FilesOf(store, package, SitePath(generation), programs);
    if (!files.paths().empty()) (*inspect.mutable_by_package())[package.name()] = std::move(files);
  }
  if (inspect.by_package().empty()) return absl::OkStatus();

  worker::BuiltTargets built;
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers.NewScratch());
  RETURN_IF_ERROR(workers.RunTask(
      {.what = "reading the kernels", .scratch = scratch.path(), .readable = {generation.path()}},
      task, job.Watch(), [&](const worker::Event& event) { built = event.built(); }));
  for (const std::string& skipped : built.skipped()) job.Notice(OneLine(skipped, 400));
  for (const v1::Package& package : generation.packages()) {
    const worker::Targets* has = Find(built.by_package(), package.name());
    if (has != nullptr && inspect.by_package().at(package.name()).list_needed()) {
      const std::string flaw =
          plan::FlawInBinaries(catalog, ToStrings(has->needed()), !has->ids().empty());
      if (!flaw.empty())
        return Failure(Reason::kRefused,
                       StrCat("refused: the binaries of ", package.name(), " ", Printable(flaw)),
                       "nothing was activated; check the `build` table of its component");
    }
    for (const std::string& gfx : generation.recipe().targets()) {
      // Without a single code object, it is for the checks to tell.
      if (has == nullptr || has->ids().empty() || AnyRunsOn(has->ids(), gfx)) continue;
      const std::string lack =
          StrCat(package.name(), " ", package.version(), " has no kernels for ", gfx, ", only for ",
                 OneLine(Commas(has->ids()), 600));
      if (plan::NeedsOwnKernels(catalog, generation, package.name())) {
        return Failure(
            Reason::kRefused, "refused: " + lack,
            "nothing was activated; choose another version or --channel, or if it works without "
            "them, add it to libraries.optional_kernels in a site catalog");
      }
      job.Notice(StrCat(lack, "; the features that use those kernels will not work on this GPU"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Status CheckKernels(jobs::Workers& workers, const store::Store& store, const Catalog& catalog,
                    const v1::Generation& previous, const v1::Generation& generation,
                    jobs::Job& job) {
  if (generation.recipe().targets().empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckPackages(workers, store, catalog, previous, generation, job));
  return CheckRocblas(store, catalog, previous, generation);
}

}  // namespace mlstack::change
