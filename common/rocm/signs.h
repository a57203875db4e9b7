// Parses signs: the patterns by which the catalog recognizes a fault in a log. docs/catalog.md
// gives their syntax.
#pragma once

#include <re2/re2.h>

#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack {

struct SignTerm {
  // RE2, for text that has been through AppendSqueezed.
  std::string pattern;
  bool negated = false;
  // The pattern's capture group must match two different texts.
  bool twice = false;
};
std::vector<SignTerm> ParseSign(string_view sign);
RE2::Options SignOptions();

// Adds `text` in lower case, without spaces, quotes and all that is not ASCII. A message is then
// the same wherever a terminal broke its lines.
void AppendSqueezed(string_view text, std::string& squeezed);

}  // namespace mlstack
