// Draws lines and reads keys through ncurses. The terminal is restored however the program ends,
// except by SIGKILL.
#pragma once

#include <memory>

#include "client/tui/page.h"

namespace mlstack::tui {

// A printable key is its own character.
enum Key : int {
  kNoKey = 0,
  kInterrupt = 3,
  kTab = '\t',
  kEnter = '\n',
  kEscape = 27,
  kUp = 0x200,
  kDown,
  kLeft,
  kRight,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
  kBackTab,
};

class Display {
 public:
  static StatusOr<std::unique_ptr<Display>> Open();
  ~Display();
  Display(const Display&) = delete;
  Display& operator=(const Display&) = delete;

  static Size size();
  bool unicode() const { return unicode_; }
  void Draw(const std::vector<Line>& lines) const;
  // Returns kNoKey at once if no key has been pressed.
  static int ReadKey();
  // Lends the terminal to another program, until the next Draw.
  static void Lend();

 private:
  Display() = default;

  bool unicode_ = false;
  bool coloured_ = false;
};

}  // namespace mlstack::tui
