#include "common/python/requirement.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>
#include <re2/re2.h>

namespace mlstack {
namespace {

// uv and pip recurse for each bracket of a marker. To be safe, an opening bracket in quotes counts,
// and a closing one does not.
bool IsNestedTooDeep(string_view text) {
  constexpr int kDeepestMarker = 32;
  int depth = 0;
  char quote = 0;
  for (const char c : text) {
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    }
    if (c == '(' && ++depth > kDeepestMarker) return true;
    if (c == ')' && quote == 0 && depth > 0) --depth;
  }
  return false;
}

}  // namespace

std::string NormalName(string_view name) {
  std::string normal;
  for (const char c : absl::StripAsciiWhitespace(name)) {
    if (c != '-' && c != '_' && c != '.') {
      normal += absl::ascii_tolower(c);
    } else if (normal.empty() || normal.back() != '-') {
      normal += '-';
    }
  }
  return normal;
}

bool NameMatches(const std::string& name, string_view pattern) {
  return ::fnmatch(NormalName(pattern).c_str(), name.c_str(), 0) == 0;
}

std::optional<Requirement> Requirement::Parse(string_view text) {
  static const RE2 kForm(
      R"([ \t]*([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)[ \t]*(?:\[[\w.,\t -]*\])?[ \t]*)"
      R"((?:\(([<>=!~][\w.*+!<>=~,\t -]*)\)|([<>=!~][\w.*+!<>=~,\t -]*))?[ \t]*)"
      R"((?:;([\w.*+!<>=~,()'"\t -]+))?)");
  Requirement requirement;
  std::string enclosed;
  std::string bare;
  if (IsNestedTooDeep(text) ||
      !RE2::FullMatch(std::string(text), kForm, &requirement.name, &enclosed, &bare)) {
    return std::nullopt;
  }
  auto specifier = Specifier::Parse(enclosed + bare);
  if (!specifier) return std::nullopt;
  requirement.name = NormalName(requirement.name);
  requirement.specifier = *std::move(specifier);
  return requirement;
}

std::string RequiredName(string_view requirement) {
  const auto parsed = Requirement::Parse(requirement);
  return parsed ? parsed->name : "";
}

Strings MetadataValues(string_view metadata, string_view header) {
  Strings values;
  const std::string prefix = StrCat(header, ":");
  for (const string_view line : absl::StrSplit(metadata, '\n')) {
    if (line.empty() || line == "\r") break;
    if (absl::StartsWithIgnoreCase(line, prefix)) {
      values.emplace_back(absl::StripAsciiWhitespace(line.substr(prefix.size())));
    }
  }
  return values;
}

std::string StampOf(const Version& version, bool version_is_stamp) {
  // A label without dots, such as vLLM's +rocm100, does not identify a release, and is no stamp.
  static const RE2 kStamp(R"(rocm(?:sdk)?(\d+(?:\.\d+)+(?:(?:a|b|rc)\d+)?))");
  std::string stamp;
  if (RE2::PartialMatch(version.Local(), kStamp, &stamp)) return stamp;
  return version_is_stamp ? version.ToString() : "";
}

}  // namespace mlstack
