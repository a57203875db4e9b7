#include "client/fleet/hosts.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <set>

#include "client/text/decoder.h"

namespace mlstack::fleet {
namespace {

Status TooManyHosts() {
  return BadInput(StrCat("more than ", kMostHosts, " hosts are named"), "ask them in batches");
}

Strings SplitOutsideBrackets(string_view line) {
  Strings words(1);
  bool inside = false;
  for (const char c : line) {
    if (c == '[' || c == ']') inside = c == '[';
    if (absl::ascii_isspace(c) && inside) continue;
    if (!inside && (c == ',' || absl::ascii_isspace(c))) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

Status ExpandRanges(const std::string& word, Strings& names) {
  static const RE2 kBrackets(R"((.*?)\[([\d,-]+)\](.*))");
  static const RE2 kRange(R"((\d{1,9})(?:-(\d{1,9}))?)");
  // A host cannot begin with a dash, so ssh never takes one for an option.
  static const RE2 kHost(
      R"((?:\w[\w.-]*@)?(?:\w[\w.-]*(?::\d{1,5})?|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]+))");
  constexpr size_t kLongestHost = 320;
  const auto wrong = [&] {
    return BadInput(StrCat("`", OneLine(word, 60), "` is not a host"),
                    "write it like gpu1, admin@gpu1:2222 or gpu[01-16]");
  };
  std::string before;
  std::string ranges;
  std::string after;
  if (word.size() > kLongestHost) return wrong();
  if (!RE2::FullMatch(word, kBrackets, &before, &ranges, &after)) {
    const Strings destination = SshDestination(word);
    const bool bad_port =
        destination.size() > 1 && ParseUnsigned(destination[1]).value_or(0) - 1 >= UINT16_MAX;
    if (!RE2::FullMatch(word, kHost) || bad_port) return wrong();
    names.push_back(word);
    return names.size() > kMostHosts ? TooManyHosts() : absl::OkStatus();
  }
  for (const std::string& range : Strings(absl::StrSplit(ranges, ','))) {
    std::string first;
    std::string last;
    if (!RE2::FullMatch(range, kRange, &first, &last)) return wrong();
    const uint64_t from = *ParseUnsigned(first);
    const uint64_t to = ParseUnsigned(last).value_or(from);
    if (to < from) return wrong();
    for (uint64_t number = from; number <= to; ++number) {
      RETURN_IF_ERROR(
          ExpandRanges(absl::StrFormat("%s%0*d%s", before, first.size(), number, after), names));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Status AddHosts(string_view text, const std::string& source, Strings& hosts) {
  std::set<std::string> known;
  for (const std::string& host : hosts) known.insert(Folded(host));
  const std::string plain =
      absl::StrReplaceAll(TextDecoder().Decode(text),
                          {{"\r\n", "\n"}, {"\r", "\n"}, {"\xc2\xa0", " "}, {"\xef\xbb\xbf", ""}});
  const Strings lines = absl::StrSplit(plain, '\n');
  // Repeats count too, or a short file could ask for millions of them.
  size_t named = 0;
  for (size_t number = 1; number <= lines.size(); ++number) {
    const std::string& line = lines[number - 1];
    const std::string place = lines.size() > 1 ? StrCat(source, ":", number) : source;
    for (const std::string& word : SplitOutsideBrackets(line.substr(0, line.find('#')))) {
      Strings names;
      RETURN_IF_ERROR(WithContext(ExpandRanges(word, names), place));
      named += names.size();
      for (std::string& name : names) {
        if (known.insert(Folded(name)).second) hosts.push_back(std::move(name));
      }
      if (hosts.size() > kMostHosts || named > 16 * kMostHosts) {
        return WithContext(TooManyHosts(), place);
      }
    }
  }
  return absl::OkStatus();
}

Strings SshDestination(const std::string& host) {
  const size_t colon = host.find(':');
  // A host with several colons is an IPv6 address.
  if (colon == std::string::npos || colon != host.rfind(':')) return {host};
  return {"-p", host.substr(colon + 1), host.substr(0, colon)};
}

}  // namespace mlstack::fleet
