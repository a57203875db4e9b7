#include "common/rocm/signs.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace mlstack {
namespace {

bool IsKept(char c) { return c > ' ' && c < '\x7f' && c != '\'' && c != '"' && c != '`'; }

}  // namespace

std::vector<SignTerm> ParseSign(string_view sign) {
  std::vector<SignTerm> terms;
  for (string_view text : absl::StrSplit(sign, " && ")) {
    SignTerm& term = terms.emplace_back();
    term.negated = absl::ConsumePrefix(&text, "!");
    term.twice = absl::ConsumePrefix(&text, "@2 ");
    for (const char c : absl::StrReplaceAll(text, {{" ?", ""}, {"\\s+", ""}, {"\\s*", ""}})) {
      if (IsKept(c)) term.pattern += term.pattern.ends_with('\\') ? c : absl::ascii_tolower(c);
    }
  }
  return terms;
}

RE2::Options SignOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  // There are hundreds of patterns, and a hostile log could fill the cache of each.
  options.set_max_mem(256 << 10);
  return options;
}

void AppendSqueezed(string_view text, std::string& squeezed) {
  size_t size = squeezed.size();
  squeezed.resize(size + text.size());
  for (const char c : text) {
    squeezed[size] = absl::ascii_tolower(c);
    size += IsKept(c) ? 1 : 0;
  }
  squeezed.resize(size);
}

}  // namespace mlstack
