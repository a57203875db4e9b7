#include "daemon/base/config/config.h"
#include "daemon/base/config/toml_text.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

std::string Repeated(string_view text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all.append(text.data(), text.size());
  return all;
}

size_t DepthOf(const toml::node& node) {
  size_t below = 0;
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) below = std::max(below, DepthOf(value));
  } else if (const toml::array* array = node.as_array()) {
    for (const toml::node& value : *array) below = std::max(below, DepthOf(value));
  }
  return below + 1;
}

TEST_CASE("dots and brackets in strings and comments are no nesting") {
  const std::string noise = Repeated(".[{", 100);
  CHECK(base::ParseToml(StrCat("# ", noise, "\na = '", noise, "'\nb = \"\\\"", noise,
                               "\"\nc = '''\n''", noise, "'''\nd = \"\"\"\\\"\"\"", noise,
                               "\"\"\"\ne = [", Repeated("1.5,", 100), "]\n", Repeated("f.", 31),
                               "f = 1"))
            .ok());
  CHECK(Says(base::ParseToml(Repeated("a.b.c.d.e.f = 1\n", 30'000)).status(), "more dots"));
}

TEST_CASE("no quoting hides a deep key from the limit") {
  const Strings pieces = {"\"", "'",    "\"\"\"", "'''", "\\", "#", "\n", "\r\n",     " ",
                          "x",  "\\\"", "\"\"",   "''",  ",",  "[", "]",  "\xc2\x85", "\nb = "};
  const std::string deep = Repeated("k.", 2 * base::kDeepestToml) + "k = 1";
  Random random;
  int taken = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::string& quote = pieces[random.Below(4)];
    std::string value = quote;
    for (size_t n = random.Below(4); n > 0; --n) value += random.Pick(pieces);
    value += quote;
    const std::string text = random.Coin() ? StrCat("a = ", value, "\n", deep, " # '''\"\"\"")
                                           : StrCat("a = {v = ", value, ",", deep, "}");
    const auto table = base::ParseToml(text);
    if (!table.ok()) continue;
    ++taken;
    CAPTURE(text);
    REQUIRE(DepthOf(*table) < base::kDeepestToml);
  }
  CHECK(taken > 0);
}

TEST_CASE("mangled TOML of every syntax is taken, or refused with its line") {
  const std::string whole =
      "a.'b'.\"c\" = [1, -2_0.5e3, 0x1f, inf, true, {d = 1979-05-27T07:32:00.5-07:00}]\n"
      "[e . f] # é\ng = \"\\u00e9\\n\"\nh = \"\"\"\\\n x\"\"\"\n[[i]]\nj = 07:32:00\nk = '''l'''\n";
  REQUIRE(base::ParseToml(whole).ok());
  Random random;
  for (int i = 0; i < 10'000; ++i) {
    const std::string text = random.Mangle(whole);
    CAPTURE(text);
    const Status status = base::ParseToml(text).status();
    if (!status.ok()) REQUIRE(std::isdigit(status.message()[0]));
  }
}

TEST_CASE("a mangled configuration is taken, or refused with a next step") {
  const std::string whole =
      "socket = 's'\ncatalog_dirs = ['~/a']\npypi_index = 'https://u:p@h/s'\n[health]\n"
      "interval_s = 5\nignore_gpus = ['0000:03:00.0']\nskip_checks = ['xgmi']\n[gc]\nkeep = 2\n";
  REQUIRE(base::ParseConfig(whole, "/f", {}).ok());
  Random random;
  for (int i = 0; i < 2000; ++i) {
    const Status status = base::ParseConfig(random.Mangle(whole), "/f", {}).status();
    if (!status.ok()) REQUIRE(HintOf(status));
  }
}

}  // namespace
}  // namespace mlstack::testing
