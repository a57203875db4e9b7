#include "daemon/tasks/unpack/wheel.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "common/base/files.h"
#include "common/python/requirement.h"
#include "daemon/base/sha256.h"
#include "daemon/base/tree.h"
#include "daemon/store/store.h"

namespace mlstack::tasks {
namespace {

Status BadWheel(string_view problem) {
  return Failure(Reason::kBadPackage, problem,
                 "nothing of it was installed; tell whoever publishes this package");
}

std::string WithoutDotParts(string_view path) {
  std::vector<string_view> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  return absl::StrJoin(parts, "/");
}

StatusOr<std::string> Destination(const std::string& path, const std::string& name,
                                  const v1::Python& python) {
  const std::vector<string_view> parts = absl::StrSplit(path, absl::MaxSplits('/', 2));
  const bool is_data = parts.size() > 1 && absl::EndsWith(parts[0], ".data") &&
                       NormalName(parts[0].substr(0, parts[0].find('-'))) == name;
  if (!is_data) return JoinPath(store::kSiteFolder, path);
  if (parts.size() == 3) {
    const string_view scheme = parts[1];
    if (scheme == "purelib" || scheme == "platlib") return JoinPath(store::kSiteFolder, parts[2]);
    if (scheme == "data") return JoinPath(store::kDataFolder, parts[2]);
    if (scheme == "scripts") return JoinPath(store::kDataFolder, "bin", parts[2]);
    if (scheme == "headers") {
      const std::string series = Version::Parse(python.version()).value_or(Version()).Series();
      return JoinPath(store::kDataFolder, "include/site", "python" + series, name, parts[2]);
    }
  }
  return BadWheel(StrCat("its file ", path, " is in no folder that wheels may use"));
}

}  // namespace

StatusOr<ZipEntry> FindMetadata(const std::vector<ZipEntry>& entries, const std::string& name) {
  static const RE2 kMetadata(R"(([^/]+)-[^/-]+\.dist-info/METADATA)");
  for (const ZipEntry& entry : entries) {
    std::string project;
    if (entry.name.ends_with("/METADATA") && RE2::FullMatch(entry.name, kMetadata, &project) &&
        NormalName(project) == name) {
      return entry;
    }
  }
  return BadWheel(StrCat("it holds no metadata for ", name));
}

StatusOr<std::vector<Placement>> PlaceFiles(const std::vector<ZipEntry>& entries,
                                            const std::string& name, const v1::Python& python) {
  std::vector<Placement> placements;
  std::set<std::string> taken;
  for (const ZipEntry& entry : entries) {
    if (!base::IsSafePath(entry.name)) {
      return BadWheel(StrCat("it holds an unsafe path that would escape its folder: ", entry.name));
    }
    if (entry.name.ends_with('/')) continue;
    ASSIGN_OR_RETURN(std::string path, Destination(WithoutDotParts(entry.name), name, python));
    if (!taken.insert(path).second) return BadWheel(StrCat("it holds ", entry.name, " twice"));
    placements.push_back({.entry = entry, .path = std::move(path)});
  }
  return placements;
}

StatusOr<std::vector<Script>> EntryPointScripts(string_view entry_points) {
  static const RE2 kEntry(
      R"(([^/=\s.][^/=]*?)\s*=\s*([\pL\w.]+)\s*:\s*(([\pL\w]+)[\pL\w.]*)\s*(?:\[.*\])?)");
  std::vector<Script> scripts;
  bool in_scripts = false;
  for (string_view line : absl::StrSplit(entry_points, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[') {
      in_scripts = line == "[console_scripts]" || line == "[gui_scripts]";
      continue;
    }
    if (!in_scripts) continue;
    std::string name;
    std::string module;
    std::string call;
    std::string imported;
    if (!RE2::FullMatch(std::string(line), kEntry, &name, &module, &call, &imported) ||
        !base::IsSafePath(name)) {
      return BadWheel(StrCat("its entry point is unsafe or malformed: ", line));
    }
    std::erase_if(scripts, [&](const Script& script) { return script.name == name; });
    scripts.push_back(
        {.name = name,
         .body = StrCat("import sys\n\nfrom ", module, " import ", imported,
                        "\n\nif __name__ == \"__main__\":\n    sys.exit(", call, "())\n")});
  }
  return scripts;
}

uint64_t DiskBytes(const std::vector<ZipEntry>& entries) {
  // Declared sizes are untrusted, so each is capped to keep the sum from overflowing.
  const auto blocks = [](uint64_t size) {
    constexpr uint64_t kBlock = 4096;
    return (std::min(size, uint64_t{1} << 40U) + kBlock - 1) / kBlock * kBlock;
  };
  uint64_t total = 0;
  for (const ZipEntry& entry : entries) {
    total += blocks(entry.size);
    if (entry.name.ends_with(".py")) total += blocks(entry.size + (entry.size / 4) + 1);
  }
  return total;
}

std::string MembersDigest(const std::vector<ZipEntry>& entries) {
  base::Sha256 digest;
  for (const ZipEntry& entry : entries)
    digest.Update(
        StrCat(entry.name.size(), " ", entry.name, " ", entry.size, " ", entry.crc, "\n"));
  return digest.Finish();
}

}  // namespace mlstack::tasks
