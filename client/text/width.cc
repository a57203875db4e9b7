#include "client/text/width.h"

#include <clocale>
#include <cwchar>

namespace mlstack {

Character FirstCharacter(string_view text) {
  wchar_t code = static_cast<unsigned char>(text[0]);
  if (code < 0x80) return {code < L' ' ? L' ' : code, 1, 1};
  static auto* const kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const earlier = ::uselocale(kUtf8);
  std::mbstate_t state{};
  const size_t bytes = std::mbrtowc(&code, text.data(), text.size(), &state);
  const int columns = ::wcwidth(code);
  ::uselocale(earlier);
  if (bytes > text.size()) return {L'?', 1, 1};
  return columns < 0 ? Character{L'?', bytes, 1}
                     : Character{code, bytes, static_cast<size_t>(columns)};
}

size_t DisplayWidth(string_view text) {
  size_t columns = 0;
  for (Character next{}; !text.empty(); text.remove_prefix(next.bytes)) {
    next = FirstCharacter(text);
    columns += next.columns;
  }
  return columns;
}

}  // namespace mlstack
