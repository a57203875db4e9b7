// Measures how many columns of a terminal UTF-8 text takes, whatever the caller's locale is.
#pragma once

#include "common/base/text.h"

namespace mlstack {

struct Character {
  // '?' for a character that cannot be shown.
  wchar_t code;
  size_t bytes;
  size_t columns;
};

// `text` must not be empty.
Character FirstCharacter(string_view text);
size_t DisplayWidth(string_view text);

}  // namespace mlstack
