#include "gpu/kernels.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <glob.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include <filesystem>
#include <map>
#include <set>

#include "gpu/bundle.h"
#include "gpu/elf_file.h"
#include "gpu/target_id.h"

namespace mlstack {
namespace {

constexpr char kArchiveMagic[] = "KPAK";
// The limit on a kpack reference. The MessagePack parser recurses, at worst once for each byte.
constexpr size_t kLargestReference = 4096;

void AddTarget(const std::string& target, v1::KernelFile& file) {
  if (!Contains(file.targets(), target)) file.add_targets(target);
}

// The runtime picks an archive by its file name, so the target is taken from the name too.
Status ReadArchive(const FileSpan& span, const std::string& path, v1::KernelFile& file) {
  const std::string header = span.Read(0, 16);
  if (!absl::StartsWith(header, kArchiveMagic) || NumberAt(header, 8, 8) < 16 ||
      NumberAt(header, 8, 8) >= span.size) {
    return Failure(Reason::kDamaged,
                   StrCat("the archive ", BaseName(path), " is damaged or cut short"));
  }
  if (const auto target = TargetInFileName(BaseName(path))) {
    AddTarget(*target, file);
    return absl::OkStatus();
  }
  // An archive for a GPU family lists its targets near the start of its table of contents.
  static const RE2 kMember(R"((gfx\d{2,3}[0-9a-f](?::(?:sramecc|xnack)[+-])*)(?:[^\w]|$))",
                           RE2::Latin1);
  const std::string contents = span.Read(NumberAt(header, 8, 8), kLargestReference);
  re2::StringPiece rest(contents);
  for (std::string target; RE2::FindAndConsume(&rest, kMember, &target);) AddTarget(target, file);
  return absl::OkStatus();
}

Strings ArchivesAt(const std::string& folder, const std::string& pattern) {
  const std::string path = pattern.starts_with('/') ? pattern : JoinPath(folder, pattern);
  const std::string escaped =
      absl::StrReplaceAll(path, {{"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"\\", "\\\\"}});
  // One wildcard is all that a real reference has, and more would let it search the whole disk.
  std::string wild = escaped;
  if (const size_t at = wild.rfind("@GFXARCH@"); at != std::string::npos)
    wild.replace(at, 9, "gfx*");
  glob_t found{};
  ::glob(wild.c_str(), 0, nullptr, &found);
  Strings paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

Status FollowReference(const FileSpan& span, const std::string& path, v1::KernelFile& file) {
  const auto reference =
      nlohmann::json::from_msgpack(span.Read(0, kLargestReference), false, false);
  const auto patterns =
      reference.is_object() ? reference.find("kpack_search_paths") : reference.end();
  if (patterns == reference.end() || !patterns->is_array())
    return Failure(Reason::kDamaged, "its kpack reference is damaged");
  Status first_damage;
  for (const auto& pattern : *patterns) {
    if (!pattern.is_string()) continue;
    for (const std::string& archive : ArchivesAt(ParentOf(path), pattern.get<std::string>())) {
      UniqueFd owner;
      const auto contents = OpenSpan(archive, owner);
      const Status read = contents.ok() ? ReadArchive(*contents, archive, file) : contents.status();
      first_damage.Update(read);
      if (!read.ok()) continue;
      v1::KernelArchive& entry = *file.add_archives();
      entry.set_path(Printable(std::filesystem::path(archive).lexically_normal().string()));
      entry.set_size_bytes(contents->size);
    }
  }
  return first_damage;
}

Status ReadKernels(const std::string& path, v1::KernelFile& file) {
  UniqueFd owner;
  ASSIGN_OR_RETURN(const FileSpan span, OpenSpan(path, owner));
  const std::string head = span.Read(0, 32);
  if (IsBundle(head)) {
    file.set_kind("bundle");
    return ReadBundles(span, file);
  }
  if (absl::StartsWith(head, kArchiveMagic)) {
    file.set_kind("kpack");
    return ReadArchive(span, path, file);
  }
  if (!IsElf(head)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ElfFile elf, ReadElf(span));
  if (elf.gpu_target) {
    file.set_kind("code_object");
    file.add_targets(*elf.gpu_target);
  } else if (elf.kpack_reference) {
    file.set_kind("kpack_reference");
    return FollowReference(*elf.kpack_reference, path, file);
  } else if (elf.fatbin) {
    file.set_kind("fatbin");
    return ReadBundles(*elf.fatbin, file);
  }
  return absl::OkStatus();
}

bool IsTensileIndex(string_view name) {
  return absl::StartsWith(name, "TensileLibrary") &&
         (absl::StrContains(name, ".dat") || absl::EndsWith(name, ".yaml"));
}

}  // namespace

std::optional<v1::KernelFile> InspectFile(const std::string& path) {
  v1::KernelFile file;
  file.set_path(Printable(path));
  if (const Status read = ReadKernels(path, file); !read.ok())
    file.set_problem(Printable(read.message()));
  std::sort(file.mutable_targets()->begin(), file.mutable_targets()->end());
  const bool tells =
      !file.targets().empty() || file.has_problem() || file.kind() == "kpack_reference";
  return tells ? std::optional(file) : std::nullopt;
}

bool MayHoldKernels(string_view name) {
  return absl::StrContains(name, ".so.") || IsTensileIndex(name) ||
         std::ranges::any_of(std::array{".so", ".co", ".hsaco", ".kpack", ".hipfb"},
                             [&](const char* end) { return absl::EndsWith(name, end); });
}

void ForEachFile(const std::string& top,
                 const std::function<void(const std::string&, string_view)>& visit) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(top, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    const std::string& path = entry->path().native();
    const string_view name = string_view(path).substr(path.rfind('/') + 1);
    if (name == "__pycache__") entry.disable_recursion_pending();
    if (!entry->is_symlink(ignored) && entry->is_regular_file(ignored)) visit(path, name);
  }
}

v1::Inspection InspectFiles(const Strings& paths) {
  std::map<std::string, v1::KernelFile> files;
  std::set<std::string> tensile;
  for (const std::string& path : paths) {
    if (IsTensileIndex(BaseName(path))) tensile.insert(ParentOf(path));
  }
  for (const std::string& path : paths) {
    if (!tensile.contains(ParentOf(path))) {
      if (auto file = InspectFile(path)) files[path] = *std::move(file);
    } else if (const auto target = TargetInFileName(BaseName(path));
               target && !absl::StrContains(BaseName(path), "fallback")) {
      v1::KernelFile& folder = files[ParentOf(path)];
      folder.set_path(Printable(ParentOf(path)));
      folder.set_kind("tensile");
      AddTarget(*target, folder);
    }
  }
  v1::Inspection inspection;
  std::set<std::string> targets;
  for (auto& [path, file] : files) {
    std::sort(file.mutable_targets()->begin(), file.mutable_targets()->end());
    targets.insert(file.targets().begin(), file.targets().end());
    *inspection.add_files() = std::move(file);
  }
  inspection.mutable_targets()->Assign(targets.begin(), targets.end());
  return inspection;
}

std::optional<Strings> TargetsOf(const v1::Inspection& package, const Strings& decisive) {
  for (const v1::KernelFile& file : package.files()) {
    if (!Contains(decisive, BaseName(file.path()))) continue;
    return file.has_problem() ? std::nullopt : std::optional(ToStrings(file.targets()));
  }
  return package.targets().empty() ? std::nullopt : std::optional(ToStrings(package.targets()));
}

}  // namespace mlstack
