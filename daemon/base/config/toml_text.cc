#include "daemon/base/config/toml_text.h"

#include <algorithm>

namespace mlstack::base {
namespace {

// Returns the end of the string that begins at `start`. The result for a malformed string does not
// matter, since the parser stops there.
size_t EndOfString(string_view text, size_t start) {
  const char quote = text[start];
  const bool tall = text.substr(start, 3) == std::string(3, quote);
  for (size_t at = start + (tall ? 3 : 1); at < text.size();) {
    if (text[at] != quote) {
      at += quote == '"' && text[at] == '\\' ? 2 : 1;
      continue;
    }
    if (!tall) return at + 1;
    // A multi-line string ends with the last three quotes of a run.
    const size_t end = std::min(text.find_first_not_of(quote, at), text.size());
    if (end - at >= 3) return end;
    at = end;
  }
  return text.size();
}

Status CheckNesting(string_view text) {
  size_t brackets = 0;
  size_t parts = 1;
  size_t dots = 0;
  for (size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at = EndOfString(text, at);
      continue;
    }
    if (c == '#') {
      at = text.find('\n', at);
      continue;
    }
    if (c == '[' || c == '{') ++brackets;
    if ((c == ']' || c == '}') && brackets > 0) --brackets;
    if (c == '=' || c == ',' || c == '\n') parts = 1;
    if (c == '.') {
      ++parts;
      ++dots;
    }
    if (std::max(brackets, parts) > kDeepestToml || dots > kMostTomlDots) {
      const size_t line = std::count(text.begin(), text.begin() + at, '\n') + 1;
      return BadInput(
          dots > kMostTomlDots
              ? StrCat(line, ": its keys have more dots than the limit of ", kMostTomlDots)
              : StrCat(line, ": it is nested deeper than the limit of ", kDeepestToml, " levels"));
    }
    ++at;
  }
  return absl::OkStatus();
}

}  // namespace

StatusOr<toml::table> ParseToml(string_view text) {
  RETURN_IF_ERROR(CheckNesting(text));
  try {
    return toml::parse(std::string_view(text.data(), text.size()));
  } catch (const toml::parse_error& error) {
    return BadInput(StrCat(error.source().begin.line, ": ", error.what()));
  }
}

}  // namespace mlstack::base
