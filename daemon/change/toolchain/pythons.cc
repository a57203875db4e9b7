#include "daemon/change/toolchain/pythons.h"

#include <gnu/libc-version.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "common/base/files.h"
#include "common/python/report.h"
#include "common/python/version.h"
#include "daemon/base/config/certificates.h"
#include "daemon/base/resources.h"
#include "daemon/base/tree.h"
#include "daemon/store/generations/venv.h"
#include "daemon/store/take_over.h"

namespace mlstack::change {
namespace {

// The status of describe_python.py for an interpreter that mlstack cannot use.
constexpr int kUnfitPython = 3;

// Whether the Python is older than all that uv may install. PyTorch has stopped building for such a
// one, so preferring it would quietly give an old PyTorch.
bool IsOutdated(const v1::Python& python, const Catalog& catalog) {
  const auto& managed = catalog.packages().managed_pythons();
  return !managed.empty() && std::ranges::all_of(managed, [&](const std::string& series) {
    return Version::Parse(python.version()) < Version::Parse(series);
  });
}

// Returns the distro's default Python first, and then the others from newest to oldest.
Strings SystemPythons() {
  static const RE2 kVersioned(R"(python3\.\d\d)");
  Strings paths = {"/usr/bin/python3", "/usr/local/bin/python3"};
  for (const char* folder : {"/usr/bin", "/usr/local/bin"}) {
    Strings names = ListDir(folder);
    std::ranges::reverse(names);
    for (const std::string& name : names) {
      if (RE2::FullMatch(name, kVersioned)) paths.push_back(JoinPath(folder, name));
    }
  }
  return paths;
}

}  // namespace

v1::Python ForThisMachine(const std::string& version, const std::string& abi) {
  utsname system{};
  ::uname(&system);
  v1::Python python;
  python.set_version(version);
  python.set_abi(abi);
  python.set_arch(system.machine);
  python.set_glibc(::gnu_get_libc_version());
  return python;
}

std::string Pythons::ManagedFolder(const std::string& series) const {
  return JoinPath(config_.state_dir(), "tools", StrCat("python-", series));
}

std::string Pythons::ManagedPath(const std::string& series) const {
  return JoinPath(ManagedFolder(series), "bin", StrCat("python", series));
}

StatusOr<v1::Python> Pythons::Describe(const std::string& path, jobs::Job& job) {
  v1::Python found;
  ASSIGN_OR_RETURN(*found.mutable_path(), RealPath(path));
  struct stat info{};
  ::stat(found.path().c_str(), &info);
  const std::string key = StrCat(found.path(), " ", info.st_ctim.tv_sec, " ", info.st_ino);
  const std::lock_guard lock(described_mutex_);
  if (const v1::Python* known = Find(described_, key)) return *known;

  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers_.NewScratch());
  const jobs::WorkerSpec spec{.what = path,
                              .scratch = scratch.path(),
                              .readable = {store::PrefixOf(found)},
                              .deadline = std::chrono::minutes(1)};
  ASSIGN_OR_RETURN(const jobs::WorkerExit exit,
                   workers_.RunCommand(spec,
                                       {found.path(), "-I", "-S", "-c",
                                        base::Resource("tasks/scripts/describe_python.py")},
                                       job.Watch()));
  RETURN_IF_ERROR(CheckNotKilled(path, exit.status));
  if (exit.status == kUnfitPython && !exit.tail.empty()) {
    return Failure(Reason::kUnsolvable, StrCat(path, " cannot be used: ", exit.tail.back()),
                   "change or remove `python` in the daemon's configuration");
  }
  static const RE2 kUsable(R"(cpython 3\.\d+\.\d+ cp3\d+t?)");
  const report::Interpreter said = ParseReport(exit.tail.empty() ? "" : exit.tail.back())
                                       .value_or(report::Report())
                                       .interpreter();
  if (exit.status != 0 ||
      !RE2::FullMatch(StrCat(said.implementation(), " ", said.version(), " ", said.abi()),
                      kUsable)) {
    return Failure(
        Reason::kUnsolvable,
        StrCat(path, " is not a CPython 3 that workers can run\n", absl::StrJoin(exit.tail, "\n")),
        "set `python` in the daemon's configuration to an interpreter, not to a shim");
  }
  found.MergeFrom(ForThisMachine(said.version(), said.abi()));
  found.set_managed(IsWithin(found.path(), config_.state_dir()));
  return described_[key] = found;
}

Strings Pythons::Installed(const Catalog& catalog) const {
  Strings paths = config_.python().empty() ? SystemPythons() : Strings{config_.python()};
  for (const std::string& series : catalog.packages().managed_pythons())
    paths.push_back(ManagedPath(series));
  std::erase_if(paths, std::not_fn(Exists));
  return paths;
}

StatusOr<std::vector<v1::Python>> Pythons::Candidates(const Catalog& catalog,
                                                      const v1::Python& in_use, jobs::Job& job) {
  Strings paths = Installed(catalog);
  paths.insert(paths.begin(), in_use.path());
  std::vector<v1::Python> pythons;
  std::vector<v1::Python> outdated;
  const auto has = [&](const std::string& abi) {
    return std::ranges::count(pythons, abi, &v1::Python::abi) +
               std::ranges::count(outdated, abi, &v1::Python::abi) >
           0;
  };
  for (const std::string& path : paths) {
    if (!Exists(path)) continue;
    const auto python = Describe(path, job);
    if (python.ok()) {
      if (has(python->abi())) continue;
      const bool is_chosen = path == in_use.path() || path == config_.python();
      (is_chosen || !IsOutdated(*python, catalog) ? pythons : outdated).push_back(*python);
    } else if (path == config_.python() || !Is(Reason::kUnsolvable, python.status())) {
      return python.status();
    } else {
      job.Notice(std::string(python.status().message()));
    }
  }
  for (const std::string& series : catalog.packages().managed_pythons()) {
    const std::string abi = StrCat("cp3", Version::Parse(series).value_or(Version()).Number(1));
    if (!has(abi)) pythons.emplace_back(ForThisMachine(series, abi)).set_managed(true);
  }
  pythons.insert(pythons.end(), outdated.begin(), outdated.end());
  return pythons;
}

StatusOr<v1::Python> Pythons::Install(const std::string& series, const std::string& uv,
                                      jobs::Job& job) {
  const std::lock_guard lock(install_mutex_);
  if (auto installed = Describe(ManagedPath(series), job); installed.ok()) return installed;
  job.Step(StrCat("Installing Python ", series, " with uv"));
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers_.NewScratch());
  jobs::WorkerSpec spec{.what = StrCat("installing Python ", series),
                        .scratch = scratch.path(),
                        .readable = {uv},
                        .network = true,
                        .environment = {{"UV_PYTHON_INSTALL_DIR", scratch.path()}},
                        .deadline = std::chrono::hours(1)};
  // By itself, uv trusts only the CAs that are built into it.
  if (const auto bundle = base::SystemCertificateFile();
      bundle && !workers_.network().contains("SSL_CERT_FILE"))
    spec.environment["SSL_CERT_FILE"] = *bundle;
  ASSIGN_OR_RETURN(
      const jobs::WorkerExit exit,
      workers_.RunCommand(spec, {uv, "python", "install", "--no-cache", series}, job.Watch()));
  // Beside the folder with the full version, uv leaves a link with only the series.
  const Strings names = ListDir(scratch.path());
  const auto folder = std::ranges::find_if(names, [&](const std::string& name) {
    return name.starts_with(StrCat("cpython-", series, "."));
  });
  if (exit.status != 0 || folder == names.end()) {
    return jobs::WorkerFailure(spec.what, exit,
                               StrCat("install Python ", series,
                                      " from your distro, set UV_PYTHON_INSTALL_MIRROR for the "
                                      "daemon, or choose an installed version with --python"),
                               Reason::kTransient);
  }
  const jobs::Scratch staged(ManagedFolder(series) + ".new");
  RETURN_IF_ERROR(base::RemoveTree(staged.path()));
  RETURN_IF_ERROR(
      store::TakeOver(scratch.path(), *folder, staged.path(), store::Links::kKeepInside).status());
  RETURN_IF_ERROR(base::FlushFilesystem(staged.path()));
  RETURN_IF_ERROR(base::RemoveTree(ManagedFolder(series)));
  RETURN_IF_ERROR(base::Rename(staged.path(), ManagedFolder(series)));
  return Describe(ManagedPath(series), job);
}

}  // namespace mlstack::change
