#include "daemon/change/pipeline/resolver.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/base/files.h"
#include "common/python/requirement.h"
#include "daemon/base/resources.h"
#include "daemon/base/url.h"
#include "daemon/change/pipeline/package_fetcher.h"
#include "daemon/plan/isolation.h"
#include "daemon/store/generations/lockfile.h"
#include "daemon/tasks/net/download.h"

namespace mlstack {
namespace {

constexpr int kMostRounds = 20;
// A TOML reader, the declared requirements, those that the back end asks for, and the build.
constexpr int kMostBuildRounds = 4;
constexpr int kNeedsMore = 75;

// The catalog's own recipes are built once the plan is agreed to.
bool IsForResolverToBuild(const worker::ResolveTask& task, const v1::Package& package) {
  return package.built_from_source() && !package.has_store_key() &&
         !task.provided().contains(package.name());
}

}  // namespace

Resolver::Resolver(Context& context, const Catalog& catalog, Job& job, std::string uv,
                   worker::Routing routing, Scratch pages)
    : context_(context),
      catalog_(catalog),
      job_(job),
      uv_(std::move(uv)),
      routing_(std::move(routing)),
      pages_(std::move(pages)) {
  routing_.set_page_cache(pages_.path());
}

StatusOr<Resolver> Resolver::Create(Context& context, const Catalog& catalog, Job& job,
                                    std::string uv, worker::Routing routing) {
  ASSIGN_OR_RETURN(Scratch pages, context.workers->NewScratch());
  return Resolver(context, catalog, job, std::move(uv), std::move(routing), std::move(pages));
}

StatusOr<worker::Listings> Resolver::List(const Strings& names, std::chrono::seconds deadline) {
  worker::Listings listings;
  if (names.empty()) return listings;
  worker::Task task;
  *task.mutable_list()->mutable_routing() = routing_;
  task.mutable_list()->mutable_names()->Assign(names.begin(), names.end());
  RETURN_IF_ERROR(context_.workers->RunTask({.what = "reading the index",
                                             .scratch = pages_.path(),
                                             .network = true,
                                             .deadline = deadline},
                                            task, job_.Watch(), [&](const worker::Event& event) {
                                              listings.MergeFrom(event.listings());
                                            }));
  return listings;
}

StatusOr<worker::Resolution> Resolver::ResolveOnce(const worker::ResolveTask& task) {
  ASSIGN_OR_RETURN(const Scratch scratch, context_.workers->NewScratch());
  const WorkerSpec spec{.what = "resolving",
                        .scratch = scratch.path(),
                        .readable = {uv_, PrefixOf(task.python()), task.store_dir()},
                        .writable = {pages_.path(), task.downloads_dir()},
                        .network = !task.offline(),
                        .deadline = std::chrono::hours(4)};
  worker::Task wrapped;
  *wrapped.mutable_resolve() = task;
  worker::Resolution resolution;
  RETURN_IF_ERROR(context_.workers->RunTask(
      spec, wrapped, job_.Watch(), [&](const auto& event) { resolution = event.resolution(); }));
  const Stock stock(context_, job_, task);
  for (v1::Package& package : *resolution.mutable_packages()) {
    if (!IsWellFormed(package))
      return Failure(Reason::kInternal, "the resolver's answer is malformed");
    package.clear_store_key();
    context_.store->Lookup(package, stock.variant());
  }
  return resolution;
}

void Resolver::Complete(worker::ResolveTask& task) const {
  *task.mutable_routing() = routing_;
  task.set_uv(uv_);
  task.set_store_dir(context_.store->folder());
  task.set_downloads_dir(job_.downloads());
}

StatusOr<Packages> Resolver::Resolve(const v1::Recipe& recipe, worker::ResolveTask& task) {
  if (task.requirements().empty()) return Packages();
  Complete(task);
  for (int round = 0; round < kMostRounds; ++round) {
    ASSIGN_OR_RETURN(worker::Resolution resolution, ResolveOnce(task));
    // This comes first, so that no source package runs for a plan that is refused anyway.
    RETURN_IF_ERROR(JudgeResolution(catalog_, recipe, task, resolution));
    bool complete = true;
    for (const v1::Package& package : resolution.packages()) {
      if (!IsForResolverToBuild(task, package)) continue;
      RETURN_IF_ERROR(WithContext(Build(package, recipe, task),
                                  StrCat("cannot build ", package.name(), " ", package.version())));
      complete = false;
    }
    if (complete) return std::move(*resolution.mutable_packages());
  }
  return Failure(Reason::kBuildFailed,
                 StrCat("gave up after ", kMostRounds, " rounds of building source packages"),
                 "require exact versions of the packages that have no wheels");
}

Status Resolver::BuildMissing(const v1::Recipe& recipe, worker::ResolveTask task,
                              Packages& packages) {
  Complete(task);
  for (v1::Package& package : packages) {
    if (!IsForResolverToBuild(task, package)) continue;
    package.clear_wheel_sha256();
    RETURN_IF_ERROR(WithContext(Build(package, recipe, task),
                                StrCat("cannot build ", package.name(), " ", package.version())));
    context_.store->Lookup(package, Stock(context_, job_, task).variant());
  }
  return absl::OkStatus();
}

Status Resolver::MakeBuildVenv(const std::string& path, const v1::Package& package,
                               const Strings& needs, v1::Recipe recipe, worker::ResolveTask task) {
  for (const std::string& need : needs) {
    if (Requirement::Parse(need)) continue;
    return Failure(Reason::kBuildFailed,
                   StrCat("it needs \"", need, "\" to build, which is not a package of an index"),
                   "put a wheel of it on an index");
  }
  task.mutable_requirements()->Assign(needs.begin(), needs.end());
  task.clear_provided();
  task.clear_patches();
  task.clear_windows();
  recipe.clear_components();
  v1::InstalledComponent& asker = *recipe.add_components();
  asker.set_id(StrCat(package.name(), " (to build it)"));
  *asker.mutable_requirements() = task.requirements();
  ASSIGN_OR_RETURN(Packages tools, Resolve(recipe, task));
  RETURN_IF_ERROR(Stock(context_, job_, task).Supply(tools));
  return LinkVenv(path, task.python(), tools, *context_.store, {}).status();
}

Status Resolver::Build(v1::Package package, const v1::Recipe& recipe,
                       const worker::ResolveTask& task) {
  if (Contains(building_, package.name())) {
    return Failure(Reason::kBuildFailed, "it needs itself to build",
                   "put a wheel of it on an index");
  }
  building_.push_back(package.name());
  const absl::Cleanup done = [&] { building_.pop_back(); };
  job_.Step(StrCat("Building ", package.name(), " ", package.version(), " from source"));
  RETURN_IF_ERROR(Stock(context_, job_, task).Fetch(package));
  return RunBuild({.words = {"-I", "-c", Resource("tasks/scripts/build/build_wheel.py"),
                             DownloadPath(task.downloads_dir(), package.url())}},
                  recipe, task, package);
}

Status Resolver::RunBuild(Script script, const v1::Recipe& recipe, const worker::ResolveTask& task,
                          v1::Package& package) {
  Stock stock(context_, job_, task);
  Strings& needs = script.needs;
  for (int round = 0; round < kMostBuildRounds; ++round) {
    ASSIGN_OR_RETURN(const Scratch venv, context_.NewTemporary());
    RETURN_IF_ERROR(MakeBuildVenv(venv.path(), package, needs, recipe, task));
    ASSIGN_OR_RETURN(const Scratch scratch, context_.workers->NewScratch());
    WorkerSpec spec{.what = "its build",
                    .scratch = scratch.path(),
                    .readable = {venv.path(), PrefixOf(task.python()), task.downloads_dir()},
                    .environment = {{"PATH", StrCat(venv.path(), "/bin:", kSystemPath)}},
                    .deadline = std::chrono::hours(12)};
    if (!task.build_inputs().empty()) {
      spec.environment.insert(std::pair<std::string, std::string>(
          absl::StrSplit(task.build_inputs(), absl::MaxSplits('=', 1))));
    }
    spec.readable.insert(spec.readable.end(), script.readable.begin(), script.readable.end());
    Strings command = script.words;
    command.insert(command.begin(), JoinPath(venv.path(), "bin/python"));
    command.insert(command.end(), needs.begin(), needs.end());
    needs.clear();
    Observer observer = job_.Watch();
    observer.log = [&](const std::string& line) {
      job_.Log(line);
      string_view rest = line;
      if (absl::ConsumePrefix(&rest, "mlstack-build-requires: ") && needs.size() < 200) {
        needs.emplace_back(rest);
      }
    };
    ASSIGN_OR_RETURN(const WorkerExit exit, context_.workers->RunCommand(spec, command, observer));
    if (exit.status == 0) return stock.AddBuilt(package, scratch.path(), "built.whl");
    if (exit.status != kNeedsMore) {
      DiscardDownload(task.downloads_dir(), package.url());
      return WorkerFailure(spec.what, exit,
                           "builds have no network, and only the system's compilers and headers; "
                           "install what it lacks, or put a wheel of it on an index",
                           Reason::kBuildFailed);
    }
  }
  return Failure(Reason::kBuildFailed, "its build keeps asking for more packages",
                 "put a wheel of it on an index");
}

}  // namespace mlstack
