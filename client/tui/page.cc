#include "client/tui/page.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <cmath>

#include "client/text/width.h"

namespace mlstack::tui {
namespace {

// Returns the offset at which to break `text` so that it fits `width`, after a word if possible.
size_t EndOfLine(string_view text, size_t width) {
  size_t end = 0;
  for (size_t columns = 0; end < text.size();) {
    const Character next = FirstCharacter(text.substr(end));
    columns += next.columns;
    if (columns > width && end > 0) break;
    end += next.bytes;
  }
  const size_t space = text.rfind(' ', end);
  return end < text.size() && space != string_view::npos && space > end / 3 ? space : end;
}

// Whether a rule is drawn below the body. The rule also tells how many lines are out of view.
bool HasRule(const Page& page) {
  return !page.detail.lines().empty() ||
         (page.body.lines().size() > page.size.height && page.size.height > 1);
}

size_t BodyHeight(const Page& page) {
  const size_t below = page.detail.lines().size() + (HasRule(page) ? 1 : 0);
  const size_t least = std::min(page.body.lines().size(), page.size.height / 3);
  return std::max(least, page.size.height - std::min(page.size.height, below));
}

size_t LastTop(const Page& page) {
  return page.body.lines().size() - std::min(page.body.lines().size(), BodyHeight(page));
}

size_t Stepped(size_t from, ptrdiff_t steps, size_t last) {
  return std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(from) + steps, 0,
                               static_cast<ptrdiff_t>(last));
}

}  // namespace

void Lines::AddChoice(std::vector<Span> spans) {
  choices_.push_back(lines_.size());
  spans.insert(spans.begin(), {"  "});
  Add(std::move(spans));
}

void Lines::AddText(string_view text, Style style) {
  const std::string plain = absl::StrReplaceAll(Printable(text), {{"\t", "    "}});
  for (string_view rest : absl::StrSplit(plain, '\n')) {
    const size_t own = std::min(rest.find_first_not_of(' '), width_ / 2);
    std::string indent;
    do {
      const size_t end = EndOfLine(rest, std::max<size_t>(width_ - indent.size(), 1));
      Add({{StrCat(indent, rest.substr(0, end)), style}});
      rest = absl::StripLeadingAsciiWhitespace(rest.substr(end));
      indent.assign(own == 0 ? 0 : std::min(own + 2, width_ / 2), ' ');
    } while (!rest.empty());
  }
}

void Lines::AddError(const Status& status) {
  AddText(StrCat("error: ", status.message()), Style::kBad);
  if (const auto hint = HintOf(status)) AddText("hint: " + *hint, Style::kAccent);
}

void Lines::AddTable(const Table& rows) {
  const Strings texts = absl::StrSplit(FormatTable(rows), '\n');
  Add({{"  " + texts[0], Style::kFaint}});
  for (size_t row = 1; row < rows.size(); ++row) {
    std::vector<Span> spans;
    size_t done = 0;
    for (const std::string& cell : rows[row]) {
      const size_t at = texts[row].find(cell, done);
      if (at == std::string::npos) continue;
      spans.push_back({texts[row].substr(done, at - done)});
      spans.push_back({cell, StyleOf(cell)});
      done = at + cell.size();
    }
    spans.push_back({texts[row].substr(done)});
    AddChoice(std::move(spans));
  }
}

void Move(const Page& page, ptrdiff_t steps, Position& position) {
  if (const size_t count = page.body.choices().size(); count > 0) {
    position.cursor = Stepped(position.cursor, steps, count - 1);
    return;
  }
  position.top = Stepped(position.top, steps, LastTop(page));
  position.scrolled_back = position.top < LastTop(page);
}

std::vector<Line> Fit(const Page& page, Position& position) {
  const std::vector<size_t>& choices = page.body.choices();
  const size_t height = BodyHeight(page);
  std::optional<size_t> chosen;
  if (!choices.empty()) {
    position.cursor = std::min(position.cursor, choices.size() - 1);
    chosen = choices[position.cursor];
    // What stands above the first choice comes into view with it.
    position.top = position.cursor == 0 ? 0 : std::min(position.top, *chosen);
    if (*chosen >= position.top + height) position.top = *chosen + 1 - height;
  } else if (page.follows_end && !position.scrolled_back) {
    position.top = LastTop(page);
  }
  position.top = std::min(position.top, LastTop(page));

  std::vector<Line> shown;
  const std::vector<Line>& body = page.body.lines();
  for (size_t i = position.top; i < std::min(body.size(), position.top + height); ++i) {
    Line& line = shown.emplace_back(body[i]);
    line.selected = i == chosen;
    // For a terminal that cannot highlight.
    if (line.selected) line.spans[0].text = "> ";
  }
  if (HasRule(page)) {
    const size_t below = LastTop(page) - position.top;
    std::string rule = below > 0 ? StrCat("-- ", below, " more ") : "";
    rule.resize(page.size.width, '-');
    shown.push_back({.spans = {{rule, Style::kFaint}}});
    shown.insert(shown.end(), page.detail.lines().begin(), page.detail.lines().end());
  }
  shown.resize(page.size.height);
  return shown;
}

Style StyleOf(string_view word) {
  const auto is_in = [&](const Strings& words) { return Contains(words, word); };
  if (is_in({"pass", "validated", "safe", "better", "succeeded", "active"})) return Style::kGood;
  if (is_in(
          {"warn", "unknown", "unverified", "experimental", "guarded", "cancelled", "interrupted"}))
    return Style::kWarning;
  if (is_in({"fail", "failed", "blocked", "worse"})) return Style::kBad;
  return is_in({"running", "queued"}) ? Style::kAccent : Style::kPlain;
}

Strings Graph(const Readings& readings, double top, Size size, bool unicode) {
  static constexpr std::array kBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  static constexpr std::array kMarks = {" ", "_", "_", ".", ".", "o", "o", "#", "#"};
  constexpr int64_t kSteps = kBlocks.size() - 1;
  Strings rows(size.height);
  for (size_t age = size.width; age > 0; --age) {
    const auto reading = age <= readings.size() ? readings[readings.size() - age] : std::nullopt;
    const double share = reading && top > 0 ? std::clamp(*reading / top, 0.0, 1.0) : 0;
    int64_t level = std::max<int64_t>(
        std::llround(share * static_cast<double>(kSteps * size.height)), reading ? 1 : 0);
    for (auto row = rows.rbegin(); row != rows.rend(); ++row, level -= kSteps)
      *row += (unicode ? kBlocks : kMarks)[std::clamp<int64_t>(level, 0, kSteps)];
  }
  return rows;
}

}  // namespace mlstack::tui
