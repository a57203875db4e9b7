#pragma once

#include <functional>
#include <string>

#include "common/base/text.h"

namespace mlstack {

// Turns a log's bytes into what its programs wrote: UTF-16 is decoded, and colour codes and the
// prefixes that launchers and journals add are dropped. A long line comes in pieces.
class LogLines {
 public:
  static constexpr size_t kLongestPiece = 1024;

  explicit LogLines(std::function<void(string_view)> take) : take_(std::move(take)) {}
  void Feed(string_view bytes);
  void Finish();

 private:
  enum class Encoding : uint8_t { kUnknown, kBytes, kLittleEndian, kBigEndian };
  enum class Escape : uint8_t { kNone, kBegun, kSequence, kTitle };

  void Decode();
  void Split(string_view text);
  void FollowEscape(char c);
  void EndPiece(bool ends_line);

  std::function<void(string_view)> take_;
  Encoding encoding_ = Encoding::kUnknown;
  Escape escape_ = Escape::kNone;
  std::string undecoded_;
  std::string piece_;
  bool at_line_start_ = true;
};

}  // namespace mlstack
