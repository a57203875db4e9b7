#include "client/explain/log_lines.h"

#include <re2/re2.h>

namespace mlstack {
namespace {

// No prefix may look like the middle of a message, since a terminal may have broken the line there.
const RE2& Prefixes() {
  static const RE2 kPrefixes(
      R"((?:[\s>\x80-\xff]*(?:)"
      R"(\[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?:?)"
      R"(|\[?\d\d:\d\d:\d\d(?:[.,-]\d+)?\]?\s)"
      R"(|\[\s*\d+\.\d+\]|\[\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\])"
      R"(|\w{3} [ \d]\d \d\d:\d\d:\d\d(?: \S+ [\w.@/-]+(?:\[\d+\])?:)?)"
      R"(|\[(?:rank|default|node|worker) ?\d+\]:?|\[\d+,\d+\]<std(?:out|err)>:)"
      R"(|\([^()]{0,40}pid=\d+[^()]{0,40}\))"
      R"(|(?:DEBUG|INFO|WARNING|ERROR) \d\d-\d\d [\d:]{8} \[?[\w./]+:\d+\])"
      R"(|#\d+ \d+\.\d+ |[\w.-]+[-_]\d+ +\| |\d{1,4}: )"
      R"())+)",
      RE2::Latin1);
  return kPrefixes;
}

}  // namespace

void LogLines::FollowEscape(char c) {
  if (escape_ == Escape::kBegun) {
    escape_ = c == '[' || c == '(' ? Escape::kSequence : c == ']' ? Escape::kTitle : Escape::kNone;
  } else if (escape_ == Escape::kSequence ? c >= '@' : c == '\a') {
    escape_ = Escape::kNone;
  }
}

void LogLines::Split(string_view text) {
  const auto is_control = [](char c) { return static_cast<unsigned char>(c) < ' '; };
  while (!text.empty()) {
    if (escape_ == Escape::kNone) {
      const string_view room = text.substr(0, kLongestPiece - piece_.size());
      const size_t plain = std::ranges::find_if(room, is_control) - room.begin();
      piece_.append(text.data(), plain);
      text.remove_prefix(plain);
      if (piece_.size() == kLongestPiece) EndPiece(false);
      if (plain == room.size()) continue;
    }
    const char c = text[0];
    text.remove_prefix(1);
    // Without its zero bytes, ASCII in UTF-16 that has no byte order mark is readable too.
    if (c == '\0') continue;
    if (c == '\n' || c == '\r') {
      escape_ = Escape::kNone;
      EndPiece(true);
    } else if (c == '\x1b') {
      escape_ = Escape::kBegun;
    } else if (escape_ != Escape::kNone) {
      FollowEscape(c);
    } else if (c == '\t') {
      piece_ += ' ';
    }
  }
}

void LogLines::EndPiece(bool ends_line) {
  re2::StringPiece rest(piece_);
  if (std::exchange(at_line_start_, ends_line)) RE2::Consume(&rest, Prefixes());
  if (!rest.empty()) take_(string_view(rest.data(), rest.size()));
  piece_.clear();
}

}  // namespace mlstack
