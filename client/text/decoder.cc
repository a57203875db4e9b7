#include "client/text/decoder.h"

namespace mlstack {

std::string TextDecoder::Decode(string_view bytes) {
  absl::StrAppend(&pending_, bytes);
  if (at_start_ && (pending_.empty() || pending_ == "\xff" || pending_ == "\xfe")) return "";
  if (std::exchange(at_start_, false) &&
      (pending_.starts_with("\xff\xfe") || pending_.starts_with("\xfe\xff"))) {
    iconv_t converter = ::iconv_open("UTF-8//IGNORE", "UTF-16");
    if (reinterpret_cast<intptr_t>(converter) != -1) utf16_.reset(converter);
  }
  if (!utf16_) return std::exchange(pending_, "");

  std::string text(2 * pending_.size(), '\0');
  char* in = pending_.data();
  char* out = text.data();
  size_t in_left = pending_.size();
  size_t out_left = text.size();
  // iconv may return early after it has skipped an invalid character.
  for (size_t before = 0; in_left > 0 && std::exchange(before, in_left) != in_left;)
    ::iconv(utf16_.get(), &in, &in_left, &out, &out_left);
  pending_.erase(0, pending_.size() - in_left);
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace mlstack
