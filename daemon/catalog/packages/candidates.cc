#include "daemon/catalog/packages/candidates.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <map>
#include <tuple>

#include "common/python/requirement.h"

namespace mlstack::catalog {
namespace {

std::optional<FileName> ParseWheel(string_view stem, const std::string& name) {
  const std::vector<string_view> parts = absl::StrSplit(stem, '-');
  if (parts.size() < 5 || parts.size() > 6 || NormalName(parts[0]) != name) return std::nullopt;
  auto version = Version::Parse(parts[1]);
  if (!version) return std::nullopt;
  const size_t tags = parts.size() - 3;
  FileName file{.version = *std::move(version),
                .pythons = absl::StrSplit(parts[tags], '.'),
                .abis = absl::StrSplit(parts[tags + 1], '.'),
                .platforms = absl::StrSplit(parts[tags + 2], '.')};
  if (parts.size() == 6) {
    const string_view digits = parts[2].substr(0, parts[2].find_first_not_of("0123456789"));
    file.build = ParseUnsigned(digits).value_or(0);
  }
  return file;
}

// Older source archives keep the dashes in the project's name.
std::optional<FileName> ParseSource(string_view stem, const std::string& name) {
  for (size_t dash = stem.find('-'); dash != string_view::npos; dash = stem.find('-', dash + 1)) {
    if (NormalName(stem.substr(0, dash)) != name) continue;
    if (auto version = Version::Parse(stem.substr(dash + 1))) {
      return FileName{.version = *std::move(version)};
    }
  }
  return std::nullopt;
}

// 11 in "3.11.2", and 36 in glibc's "2.36".
uint64_t Minor(const std::string& version) {
  const auto parsed = Version::Parse(version);
  return parsed ? parsed->Number(1) : 0;
}

// What a wheel's tags are compared with. A listing has thousands of tags, so the versions are
// parsed once.
struct ParsedPython {
  const v1::Python& python;
  uint64_t python_minor = Minor(python.version());
  uint64_t glibc_minor = Minor(python.glibc());
};

std::optional<int> PlatformFit(string_view tag, const ParsedPython& parsed_python) {
  const v1::Python& python = parsed_python.python;
  if (tag == "any") return 0;
  if (tag == python.arch()) return 1;
  if (!absl::ConsumeSuffix(&tag, StrCat("_", python.arch()))) return std::nullopt;
  if (tag == "linux") return 1;
  std::optional<uint64_t> glibc;
  if (tag == "manylinux1") glibc = 5;
  if (tag == "manylinux2010") glibc = 12;
  if (tag == "manylinux2014") glibc = 17;
  if (absl::ConsumePrefix(&tag, "manylinux_2_")) glibc = ParseUnsigned(tag);
  if (!glibc || *glibc > parsed_python.glibc_minor) return std::nullopt;
  return static_cast<int>(*glibc);
}

std::optional<int> InterpreterFit(string_view tag, string_view abi,
                                  const ParsedPython& parsed_python) {
  const v1::Python& python = parsed_python.python;
  const uint64_t ours = parsed_python.python_minor;
  const bool cpython = absl::ConsumePrefix(&tag, "cp3");
  if (!cpython && !absl::ConsumePrefix(&tag, "py3")) return std::nullopt;
  const std::optional<uint64_t> minor = tag.empty() ? 0 : ParseUnsigned(tag);
  if (!minor || *minor > ours) return std::nullopt;
  const int age = static_cast<int>(*minor);
  if (!cpython) return abi == "none" ? std::optional(age) : std::nullopt;
  if (*minor == ours && abi == python.abi()) return 300;
  // A free-threaded Python has no stable ABI.
  if (abi == "abi3" && !python.abi().ends_with('t')) return 200 + age;
  if (*minor == ours && abi == "none") return 100;
  return std::nullopt;
}

// Scores how well a file suits this Python; higher is better. A source archive scores least.
// Returns nothing for a wheel that this Python cannot use.
std::optional<int> Fit(const FileName& file, const ParsedPython& parsed_python) {
  if (!file.IsWheel()) return -1;
  std::optional<int> platform;
  std::optional<int> interpreter;
  for (const std::string& tag : file.platforms) {
    platform = std::max(platform, PlatformFit(tag, parsed_python));
  }
  for (const std::string& tag : file.pythons) {
    for (const std::string& abi : file.abis) {
      interpreter = std::max(interpreter, InterpreterFit(tag, abi, parsed_python));
    }
  }
  if (!platform || !interpreter) return std::nullopt;
  return (*platform > 0 ? 1000000 : 0) + (*interpreter * 1000) + *platform;
}

}  // namespace

std::optional<FileName> FileName::Parse(string_view filename, const std::string& name) {
  if (absl::ConsumeSuffix(&filename, ".whl")) return ParseWheel(filename, name);
  if (absl::ConsumeSuffix(&filename, ".tar.gz") || absl::ConsumeSuffix(&filename, ".zip")) {
    return ParseSource(filename, name);
  }
  return std::nullopt;
}

std::vector<Candidate> Candidates(const std::string& name, const worker::Listing& listing,
                                  const v1::Python& python) {
  struct Best {
    std::tuple<bool, int, uint64_t> score;
    const worker::IndexFile* file;
    bool is_wheel;
  };
  const ParsedPython parsed_python{python};
  std::map<Version, Best, std::greater<>> best;
  for (const worker::IndexFile& file : listing.files()) {
    const auto parsed = FileName::Parse(file.filename(), name);
    const auto fit = parsed ? Fit(*parsed, parsed_python) : std::nullopt;
    if (!parsed || !fit || !Satisfies(python.version(), file.requires_python())) continue;
    const Best entry{.score = {!file.yanked(), *fit, parsed->build},
                     .file = &file,
                     .is_wheel = parsed->IsWheel()};
    const auto [place, added] = best.emplace(parsed->version, entry);
    if (!added && entry.score > place->second.score) place->second = entry;
  }
  std::vector<Candidate> candidates;
  candidates.reserve(best.size());
  for (const auto& [version, entry] : best) {
    candidates.push_back({.version = version, .file = *entry.file, .is_wheel = entry.is_wheel});
  }
  return candidates;
}

bool IsOffered(const worker::Offer& offer, const std::string& name, const Version& version) {
  const auto any = [&](const auto& requirements, bool met) {
    return std::any_of(requirements.begin(), requirements.end(), [&](const std::string& text) {
      if (!text.starts_with(name)) return false;
      const auto requirement = Requirement::Parse(text);
      return requirement && requirement->name == name &&
             requirement->specifier.Allows(version) == met;
    });
  };
  if (any(offer.only(), false) || any(offer.never(), true)) return false;
  if (offer.stamp().empty()) return true;
  const std::string stamp = StampOf(version, MatchesAny(name, offer.stamp_versioned()));
  return stamp.empty() || stamp == offer.stamp();
}

bool IsFileOf(const v1::Package& package, const worker::IndexFile& file) {
  return file.url() == package.url() || (package.has_sha256() && file.sha256() == package.sha256());
}

}  // namespace mlstack::catalog
