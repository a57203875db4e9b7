// Splits a log into the lines that its programs wrote, without colour codes and without the
// prefixes that launchers and systemd's journal add. A long line comes in pieces.
#pragma once

#include <functional>
#include <string>

#include "client/text/decoder.h"

namespace mlstack {

class LogLines {
 public:
  static constexpr size_t kLongestPiece = 1024;

  explicit LogLines(std::function<void(string_view)> take) : take_(std::move(take)) {}
  void Feed(string_view bytes) { Split(decoder_.Decode(bytes)); }
  void Finish() { EndPiece(true); }

 private:
  enum class Escape : uint8_t { kNone, kBegun, kSequence, kTitle };

  void Split(string_view text);
  void FollowEscape(char c);
  void EndPiece(bool ends_line);

  std::function<void(string_view)> take_;
  TextDecoder decoder_;
  Escape escape_ = Escape::kNone;
  std::string piece_;
  bool at_line_start_ = true;
};

}  // namespace mlstack
