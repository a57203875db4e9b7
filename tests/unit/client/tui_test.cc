#include "client/text/width.h"
#include "client/tui/page.h"
#include "tests/unit/testing.h"

namespace mlstack::tui {
namespace {

TEST_CASE("any text is wrapped to the width, and loses nothing but spaces") {
  testing::Random random;
  for (int round = 0; round < 1000; ++round) {
    const std::string text =
        random.Mangle("    an indented line, café and /a/very/long/path/without/spaces\nmore");
    Lines lines(10 + random.Below(30));
    lines.AddText(text);
    std::string joined;
    for (const Line& line : lines.lines()) {
      const std::string& own = line.spans[0].text;
      REQUIRE(Printable(own) == own);
      REQUIRE(DisplayWidth(own) <= lines.width());
      joined += own;
    }
    std::string whole = Printable(text);
    for (std::string* each : {&joined, &whole})
      std::erase_if(*each, [](char c) { return c == ' ' || c == '\n' || c == '\t'; });
    REQUIRE(joined == whole);
  }
}

TEST_CASE("tables and wrapped text count a wide character as two columns, and an accent as none") {
  CHECK(FormatTable({{"显卡", "1"}, {"e\u0301", "2"}}) == "显卡  1\ne\u0301     2");
  Lines lines(5);
  lines.AddText("显卡显卡");
  CHECK(lines.lines().at(0).spans[0].text == "显卡");
}

TEST_CASE("the cursor stays in view, whatever the moves and the size") {
  testing::Random random;
  Position position;
  for (int round = 0; round < 1000; ++round) {
    Page page({80, 3 + random.Below(30)});
    for (size_t left = random.Below(40); left > 0; --left)
      random.Coin() ? page.body.Add() : page.body.AddChoice({});
    for (size_t left = random.Below(30); left > 0; --left) page.detail.Add();
    Move(page, static_cast<ptrdiff_t>(random.Below(21)) - 10, position);
    const std::vector<Line> shown = Fit(page, position);
    REQUIRE(shown.size() == page.size.height);
    REQUIRE(std::ranges::count(shown, true, &Line::selected) ==
            (page.body.choices().empty() ? 0 : 1));
  }
}

TEST_CASE("a page that is too long says how much lies below, and scrolls to its last line") {
  Page page({.width = 20, .height = 4});
  page.body.AddText("1\n2\n3\n4");
  Position position;
  CHECK(Fit(page, position)[3].spans.at(0).text == "4");
  page.body.AddText("5");
  CHECK(Fit(page, position)[3].spans.at(0).text.starts_with("-- 2 more -"));
  Move(page, 9, position);
  CHECK(Fit(page, position)[2].spans.at(0).text == "5");
}

TEST_CASE("a graph tells no reading from a reading of zero") {
  CHECK(Graph({0, std::nullopt, 50, 200}, 100, {5, 2}, true) == Strings{"    █", " ▁ ██"});
}

}  // namespace
}  // namespace mlstack::tui
