#include "daemon/tasks/unpack/unpack_task.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include <set>
#include <span>

#include "common/base/files.h"
#include "common/base/process.h"
#include "common/python/requirement.h"
#include "daemon/base/parallel.h"
#include "daemon/base/resources.h"
#include "daemon/base/sha256.h"
#include "daemon/base/tree.h"
#include "daemon/catalog/packages/patch.h"
#include "daemon/store/store.h"
#include "daemon/tasks/unpack/wheel.h"

namespace mlstack::tasks {
namespace {

constexpr size_t kMostThreads = 8;
constexpr size_t kFilesPerCompiler = 100;
constexpr uint64_t kWriteBackEvery = uint64_t{8} << 20U;

struct Wheel {
  const worker::UnpackTask::Wheel* spec = nullptr;
  // Relative to the store entry.
  std::string dist_info;
  std::vector<Script> scripts;
  // One for each thread.
  std::array<std::unique_ptr<Zip>, kMostThreads> zips;
  std::string record;

  Status Blame(const Status& status) const {
    return WithContext(status, StrCat("cannot unpack ", spec->name(), " ", spec->version()));
  }
};

struct File {
  Wheel* wheel = nullptr;
  Placement placement;
  std::string digest;

  std::string FullPath() const { return JoinPath(wheel->spec->destination(), placement.path); }
  bool IsSource() const {
    return placement.path.ends_with(".py") && IsWithin(placement.path, store::kSiteFolder);
  }
};

// `path` starts at the top of the store entry, and RECORD's paths start at site-packages.
std::string RecordLine(string_view path, string_view digest, string_view size) {
  std::string shown(absl::StripPrefix(path, "site/"));
  if (absl::ConsumePrefix(&path, "data/")) shown = StrCat("../../../", path);
  if (shown.find_first_of(",\"") != std::string::npos) {
    shown = StrCat("\"", absl::StrReplaceAll(shown, {{"\"", "\"\""}}), "\"");
  }
  return StrCat(shown, ",", digest.empty() ? "" : "sha256=", absl::WebSafeBase64Escape(digest), ",",
                size, "\n");
}

Status CheckIdentity(const worker::UnpackTask::Wheel& spec, string_view metadata) {
  const Strings versions = MetadataValues(metadata, "Version");
  const std::string declared = versions.empty() ? "none" : versions[0];
  // Some builds leave the local part out of their metadata.
  if (Version::Parse(declared) && Satisfies(spec.version(), "==" + declared)) {
    return absl::OkStatus();
  }
  return Failure(Reason::kBadPackage, StrCat("its metadata gives the version ", declared),
                 "tell whoever publishes this package");
}

// Reads the wheel's directory, makes the folders, and adds its files to `files`.
Status Prepare(Wheel& wheel, const v1::Python& python, std::vector<File>& files) {
  const std::string& top = wheel.spec->destination();
  ASSIGN_OR_RETURN(wheel.zips[0], Zip::OpenFile(wheel.spec->path()));
  Zip& zip = *wheel.zips[0];
  ASSIGN_OR_RETURN(const std::vector<ZipEntry> entries, zip.Entries());
  ASSIGN_OR_RETURN(std::vector<Placement> placements,
                   PlaceFiles(entries, wheel.spec->name(), python));
  ASSIGN_OR_RETURN(const ZipEntry metadata_entry, FindMetadata(entries, wheel.spec->name()));
  ASSIGN_OR_RETURN(const std::string metadata, zip.ReadText(metadata_entry));
  RETURN_IF_ERROR(CheckIdentity(*wheel.spec, metadata));
  for (const catalog::Patch& patch : wheel.spec->patches()) {
    if (std::ranges::count(placements, JoinPath(store::kSiteFolder, patch.file()),
                           &Placement::path) == 0)
      return catalog::Patched(patch, "").status();
  }
  wheel.dist_info = JoinPath(store::kSiteFolder, ParentOf(metadata_entry.name));

  RETURN_IF_ERROR(MakeDirs(JoinPath(top, store::kScriptsFolder)));
  ASSIGN_OR_RETURN(const uint64_t free, base::FreeBytes(top));
  if (DiskBytes(entries) > free) {
    return SystemError(ENOSPC, StrCat("it needs ", FormatBytes(DiskBytes(entries))));
  }
  RETURN_IF_ERROR(CreateFile(JoinPath(top, "METADATA"), metadata, 0644));

  std::set<std::string> folders;
  for (Placement& placement : placements) {
    const std::string folder = ParentOf(placement.path);
    const std::string name = BaseName(placement.path);
    if (folders.insert(folder).second) RETURN_IF_ERROR(MakeDirs(JoinPath(top, folder)));
    if (folder == wheel.dist_info && (name == "RECORD" || name == "INSTALLER")) continue;
    if (folder == wheel.dist_info && name == "entry_points.txt") {
      ASSIGN_OR_RETURN(const std::string entry_points, zip.ReadText(placement.entry));
      ASSIGN_OR_RETURN(wheel.scripts, EntryPointScripts(entry_points));
    }
    files.push_back({.wheel = &wheel, .placement = std::move(placement)});
  }
  return absl::OkStatus();
}

Status Extract(File& file, size_t thread) {
  std::unique_ptr<Zip>& zip = file.wheel->zips.at(thread);
  if (!zip) {
    ASSIGN_OR_RETURN(zip, Zip::OpenFile(file.wheel->spec->path()));
  }
  const Placement& placement = file.placement;
  const bool program = placement.entry.executable || IsWithin(placement.path, "data/bin");
  ASSIGN_OR_RETURN(const UniqueFd out,
                   Open(file.FullPath(), O_WRONLY | O_CREAT | O_EXCL, program ? 0555 : 0444));
  base::Sha256 hash;
  uint64_t unflushed = 0;
  const auto write = [&](string_view data) {
    hash.Update(data);
    // The disk starts on a large file now, so that the final flush has little left to wait for.
    unflushed += data.size();
    if (unflushed > kWriteBackEvery) {
      ::sync_file_range(out.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      unflushed = 0;
    }
    return WriteAll(out.get(), data, placement.entry.name);
  };
  std::optional<std::string> patched;
  for (const catalog::Patch& patch : file.wheel->spec->patches()) {
    if (JoinPath(store::kSiteFolder, patch.file()) != placement.path) continue;
    ASSIGN_OR_RETURN(const std::string text, patched ? *patched : zip->ReadText(placement.entry));
    ASSIGN_OR_RETURN(patched, catalog::Patched(patch, text));
  }
  RETURN_IF_ERROR(patched ? write(*patched) : zip->Extract(placement.entry, write));
  if (patched) file.placement.entry.size = patched->size();
  file.digest = hash.FinishRaw();
  return absl::OkStatus();
}

Status ExtractAll(std::span<File> files) {
  return base::ParallelFor(files.size(), base::Cores(kMostThreads),
                           [&](size_t index, size_t thread) {
                             return files[index].wheel->Blame(Extract(files[index], thread));
                           });
}

// `sources` are sorted by size, so dealing them out in turn gives each Python a like share.
StatusOr<std::vector<pid_t>> StartCompilers(std::span<const File> sources,
                                            const v1::Python& python) {
  const size_t count =
      std::min(base::Cores(kMostThreads), (sources.size() / kFilesPerCompiler) + 1);
  std::vector<pid_t> compilers;
  for (size_t share = 0; share < std::min(count, sources.size()); ++share) {
    Strings paths;
    for (size_t i = share; i < sources.size(); i += count) paths.push_back(sources[i].FullPath());
    ASSIGN_OR_RETURN(const UniqueFd list, MemoryFile(absl::StrJoin(paths, string_view("\0", 1))));
    ASSIGN_OR_RETURN(compilers.emplace_back(),
                     Spawn({.argv = {python.path(), "-I", "-S", "-c",
                                     base::Resource("tasks/scripts/compile_bytecode.py")},
                            .environment = {{"LC_ALL", "C.UTF-8"}},
                            .descriptors = {list.get(), STDERR_FILENO, STDERR_FILENO}}));
  }
  return compilers;
}

// Adds the file to RECORD. A program that begins with "#!python" becomes a script.
Status Record(const File& file, const v1::Python& python) {
  Wheel& wheel = *file.wheel;
  const Placement& placement = file.placement;
  if (ParentOf(placement.path) == "data/bin" && placement.entry.size <= kDefaultReadLimit) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(file.FullPath()));
    const std::string name = BaseName(placement.path);
    const bool generated = std::ranges::count(wheel.scripts, name, &Script::name) > 0;
    if (generated || text.starts_with("#!python")) {
      const size_t line_end = std::min(text.find('\n'), text.size() - 1);
      if (!generated) wheel.scripts.push_back({.name = name, .body = text.substr(line_end + 1)});
      return base::RemoveTree(file.FullPath());
    }
  }
  wheel.record += RecordLine(placement.path, file.digest, StrCat(placement.entry.size));
  if (!file.IsSource()) return absl::OkStatus();
  // A source that did not compile has no bytecode.
  const std::string bytecode = StrCat(
      ParentOf(placement.path), "/__pycache__/", absl::StripSuffix(BaseName(placement.path), ".py"),
      ".cpython-", absl::StripSuffix(absl::StripPrefix(python.abi(), "cp"), "t"), ".pyc");
  if (const auto digest = base::RawSha256OfFile(JoinPath(wheel.spec->destination(), bytecode));
      digest.ok()) {
    wheel.record += RecordLine(bytecode, *digest, "");
  }
  return absl::OkStatus();
}

Status Finish(Wheel& wheel) {
  const std::string& top = wheel.spec->destination();
  for (const Script& script : wheel.scripts) {
    RETURN_IF_ERROR(
        CreateFile(JoinPath(top, store::kScriptsFolder, script.name), script.body, 0444));
    wheel.record += RecordLine(JoinPath("data/bin", script.name), "", "");
  }
  wheel.record += RecordLine(JoinPath(wheel.dist_info, "INSTALLER"), "", "");
  wheel.record += RecordLine(JoinPath(wheel.dist_info, "RECORD"), "", "");
  RETURN_IF_ERROR(CreateFile(JoinPath(top, wheel.dist_info, "INSTALLER"), "mlstack\n", 0444));
  return CreateFile(JoinPath(top, wheel.dist_info, "RECORD"), wheel.record, 0444);
}

}  // namespace

Status RunUnpack(const worker::UnpackTask& task) {
  std::vector<Wheel> wheels(task.wheels_size());
  std::vector<File> files;
  for (int i = 0; i < task.wheels_size(); ++i) {
    wheels[i].spec = &task.wheels(i);
    RETURN_IF_ERROR(wheels[i].Blame(Prepare(wheels[i], task.python(), files)));
  }

  // Sources come first, so that Python compiles them while the libraries are inflated.
  std::ranges::stable_sort(files, std::greater<>(), [](const File& file) {
    return std::make_pair(file.IsSource(), file.placement.entry.size);
  });
  const auto first_other = std::ranges::partition_point(files, &File::IsSource);
  const std::span<File> sources(files.begin(), first_other);
  RETURN_IF_ERROR(ExtractAll(sources));
  // Bytecode that a wheel carries is not known to match its sources.
  files.erase(std::remove_if(first_other, files.end(),
                             [](const File& file) {
                               return absl::StrContains(file.placement.path, "/__pycache__/");
                             }),
              files.end());
  ASSIGN_OR_RETURN(const std::vector<pid_t> compilers, StartCompilers(sources, task.python()));
  RETURN_IF_ERROR(ExtractAll(std::span(files).subspan(sources.size())));
  for (const pid_t compiler : compilers) {
    const int status = Wait(compiler);
    if (status == ENOSPC || status == EDQUOT) return SystemError(status, "cannot write bytecode");
    RETURN_IF_ERROR(CheckNotKilled("the bytecode compiler", status));
    if (status != 0) {
      return Failure(StrCat("the bytecode compiler ended with status ", status),
                     StrCat("check that ", task.python().path(), " works"));
    }
  }

  std::ranges::sort(files, {}, [](const File& file) -> const auto& { return file.placement.path; });
  for (const File& file : files) RETURN_IF_ERROR(file.wheel->Blame(Record(file, task.python())));
  for (Wheel& wheel : wheels) RETURN_IF_ERROR(wheel.Blame(Finish(wheel)));
  return absl::OkStatus();
}

}  // namespace mlstack::tasks
