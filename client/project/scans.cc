#include "client/project/scans.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <deque>
#include <filesystem>
#include <list>

#include "common/base/files.h"
#include "common/python/requirement.h"
#include "gpu/elf_file.h"

namespace mlstack::project {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 200'000;
constexpr size_t kLargestSource = size_t{2} << 20U;
constexpr int kMostWarnings = 1000;

bool FitsAny(const std::string& name,
             const google::protobuf::RepeatedPtrField<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

bool IsOthersCode(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with('.') || name == "node_modules" || name == "site-packages" ||
         Exists(folder / "pyvenv.cfg") || Exists(folder / "conda-meta");
}

struct Sign {
  explicit Sign(const v1::CodeSign& source) : row(source), pattern(source.pattern(), RE2::Latin1) {}
  const v1::CodeSign& row;
  const RE2 pattern;
};

void ScanFile(const fs::path& path, const std::string& shown, const std::list<Sign>& signs,
              v1::SyncResult& result) {
  const auto warn = [&](uint32_t line, const Sign& sign) {
    if (result.warnings_size() == kMostWarnings) return;
    v1::CodeWarning& warning = *result.add_warnings();
    warning.set_file(Printable(shown));
    warning.set_line(line);
    warning.set_message(sign.row.message());
  };
  std::optional<std::string> text;
  for (const Sign& sign : signs) {
    if (!FitsAny(path.filename(), sign.row.files())) continue;
    if (sign.row.pattern().empty()) {
      warn(1, sign);
      continue;
    }
    if (!text) text = ReadFile(path, kLargestSource).value_or("");
    if (!RE2::PartialMatch(*text, sign.pattern)) continue;
    uint32_t number = 0;
    for (const string_view whole : absl::StrSplit(*text, '\n')) {
      ++number;
      const std::string line(absl::StripLeadingAsciiWhitespace(whole));
      if (!line.starts_with('#') && !line.starts_with("//") &&
          RE2::PartialMatch(line, sign.pattern))
        warn(number, sign);
    }
  }
}

// Returns the CUDA library that the file is or needs, or "".
std::string CudaLibraryOf(const std::string& path, const v1::ProjectFacts& facts) {
  const auto elf = ReadElf(path);
  if (!elf.ok()) return "";
  Strings names = elf->needed;
  names.push_back(elf->soname);
  const auto found = std::ranges::find_if(
      names, [&](const std::string& name) { return FitsAny(name, facts.cuda_libraries()); });
  return found != names.end() ? *found : "";
}

}  // namespace

void ScanCode(const std::string& folder, const v1::ProjectFacts& facts, v1::SyncResult& result) {
  std::list<Sign> signs;
  for (const std::string& id : SortedKeys(facts.code())) signs.emplace_back(facts.code().at(id));
  result.clear_warnings();
  size_t entries = 0;
  // Breadth first, so that a folder of data cannot keep the code from being reached.
  for (std::deque<std::string> queue = {folder}; !queue.empty(); queue.pop_front()) {
    for (const std::string& name : ListDir(queue.front())) {
      if (++entries > kMostEntries || result.warnings_size() == kMostWarnings) {
        result.add_notices(StrCat("the search of the project's code stopped at its limit of ",
                                  kMostEntries, " files or ", kMostWarnings, " warnings"));
        return;
      }
      const std::string path = JoinPath(queue.front(), name);
      std::error_code ignored;
      const fs::file_status status = fs::symlink_status(path, ignored);
      if (fs::is_directory(status) && !IsOthersCode(path)) queue.push_back(path);
      if (fs::is_regular_file(status))
        ScanFile(path, fs::path(path).lexically_relative(folder), signs, result);
    }
  }
}

std::vector<CudaBinary> FindCudaBinaries(const std::string& site, const v1::ProjectFacts& facts) {
  std::vector<CudaBinary> found;
  for (const std::string& info : ListDir(site)) {
    if (!info.ends_with(".dist-info")) continue;
    const std::string record = ReadFile(JoinPath(site, info, "RECORD")).value_or("");
    for (const string_view row : absl::StrSplit(record, '\n')) {
      const std::string file(row.substr(0, row.find(',')));
      const std::string name = BaseName(file);
      // Programs have no extension.
      if (file.empty() || (absl::StrContains(name, '.') && !absl::StrContains(name, ".so")))
        continue;
      const std::string path = JoinPath(site, file);
      if (std::string library = CudaLibraryOf(path, facts); !library.empty())
        found.push_back({NormalName(info.substr(0, info.find('-'))), path, std::move(library)});
    }
  }
  return found;
}

}  // namespace mlstack::project
