// Lays out what a screen shows as plain values, which can be tested without a terminal.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "client/render/terminal.h"

namespace mlstack::tui {

enum class Style : uint8_t { kPlain, kHeading, kFaint, kGood, kWarning, kBad, kAccent };

struct Span {
  std::string text;
  Style style = Style::kPlain;
};

struct Line {
  std::vector<Span> spans;
  bool selected = false;
};

struct Size {
  size_t width = 80;
  size_t height = 24;
};

// A list of lines, wrapped to a given width.
class Lines {
 public:
  explicit Lines(size_t width) : width_(width) {}

  // Adds one line, which is cut off at the edge.
  void Add(std::vector<Span> spans = {}) { lines_.push_back({.spans = std::move(spans)}); }
  // Adds one line on which the cursor can stand.
  void AddChoice(std::vector<Span> spans);
  // Adds any text. A line that is too long is wrapped, and keeps its indentation.
  void AddText(string_view text, Style style = Style::kPlain);
  void AddError(const Status& status);
  // The first row is the heading, and the others are choices. Words such as "fail" are coloured.
  void AddTable(const Table& rows);

  size_t width() const { return width_; }
  const std::vector<Line>& lines() const { return lines_; }
  const std::vector<size_t>& choices() const { return choices_; }

 private:
  size_t width_;
  std::vector<Line> lines_;
  std::vector<size_t> choices_;
};

struct Page {
  explicit Page(Size room) : size(room), body(room.width), detail(room.width) {}

  Size size;
  // The part that scrolls.
  Lines body;
  // The part that stays in view below the body.
  Lines detail;
  // "Enter next  Esc back".
  std::string keys;
  // Whether to keep the last line in view, until the user scrolls back.
  bool follows_end = false;
};

// Where the user is in a page.
struct Position {
  size_t cursor = 0;
  size_t top = 0;
  bool scrolled_back = false;
};

// Moves the cursor by choices if the page has any, and otherwise scrolls by lines.
void Move(const Page& page, ptrdiff_t steps, Position& position);
// The lines that fit the page's height, with the cursor in view.
std::vector<Line> Fit(const Page& page, Position& position);

// Returns the colour of a verdict, an outcome, a tier, a risk, a trend or the state of a job.
Style StyleOf(string_view word);

using Readings = std::deque<std::optional<double>>;
// Returns a bar graph's rows from the top down, with the latest reading on the right. An absent
// reading leaves a gap.
Strings Graph(const Readings& readings, double top, Size size, bool unicode);

}  // namespace mlstack::tui
