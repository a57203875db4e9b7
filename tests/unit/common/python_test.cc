#include "common/python/requirement.h"
#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

const Strings kAscending = {
    "1.0.dev1",  "1.0a1.dev1", "1.0a1",       "1.0a1.post1",  "1.0b2", "1.0rc1",
    "1.0",       "1.0+abc",    "1.0+rocm7.2", "1.0+rocm7.14", "1.0+5", "1.0.post1.dev1",
    "1.0.post1", "1.0.1",      "1.10",        "2.0",          "1!0.1"};

TEST_CASE("versions sort as PEP 440 says") {
  for (size_t i = 0; i < kAscending.size(); ++i) {
    for (size_t j = 0; j < kAscending.size(); ++j) {
      CAPTURE(kAscending[i], kAscending[j]);
      CHECK((Version::Parse(kAscending[i]).value() < Version::Parse(kAscending[j]).value()) ==
            (i < j));
    }
  }
}

TEST_CASE("other spellings of a version have one normal form") {
  CHECK(Version::Parse(" V1.02-Alpha_3-4.DEV+Git_0A ").value().ToString() ==
        "1.2a3.post4.dev0+git.0a");
  CHECK(Version::Parse("1.0") == Version::Parse("1.0.0"));
  for (const char* bad : {"", "one", "1..0", "1.0+", "1.0 2", "99999999999999999999999"}) {
    CHECK_FALSE(Version::Parse(bad).has_value());
  }
}

TEST_CASE("whatever parses as a version survives being printed") {
  Random random;
  int parsed = 0;
  for (int i = 0; i < 3000; ++i) {
    const auto version = Version::Parse(random.Mangle(random.Pick(kAscending)));
    if (!version) continue;
    ++parsed;
    REQUIRE(Version::Parse(version->ToString()) == version);
    REQUIRE(Satisfies(version->ToString(), "==" + version->ToString()));
  }
  CHECK(parsed > 100);
}

TEST_CASE("specifiers treat local parts, pre-releases and wildcards as PEP 440 says") {
  const auto [version, specifier, allowed] = GENERATE(table<const char*, const char*, bool>({
      {"2.14.0+rocm10.1.0", "==2.14.0", true},
      {"2.14.0+rocm10.1.0", "==2.14.0+rocm10.2.0", false},
      {"2.14.0+rocm10.1.0", "<=2.14", true},
      {"2.14.0+rocm10.1.0", ">2.14", false},
      {"0.29.0a0", "==0.29.*", true},
      {"7.14.0", "==7.1.*", false},
      {"11.0.0a1", ">=10,<11", false},
      {"1.0.post1", ">1.0", false},
      {"3.9.4", "~=3.9.0", true},
      {"3.10", "~=3.9.0", false},
      {"3.11.2", ">=3.8, !=3.11.*", false},
  }));
  CAPTURE(version, specifier);
  CHECK(Satisfies(version, specifier) == allowed);
}

TEST_CASE("a requirement is a name, and never an option, a URL or two lines") {
  CHECK(RequiredName(" Foo_Bar.baz [a, b-c] (>=1.0,<2) ; python_version < '3.12'") ==
        "foo-bar-baz");
  for (const char* bad : {"", "-e .", "--index-url x", "./local", "a @ https://x/a.whl", "a\n-e .",
                          "a; os_name == 'x'\n-r y", "a 1.0", "a>=", "a # comment"}) {
    CAPTURE(bad);
    CHECK_FALSE(Requirement::Parse(bad).has_value());
  }
  Random random;
  for (int i = 0; i < 3000; ++i) {
    const std::string text =
        random.Mangle("torch[device-gfx1100]>=2.4,<3; sys_platform == 'linux'");
    if (Requirement::Parse(text)) REQUIRE(text.find_first_of("\r\n@#\\/") == std::string::npos);
  }
}

TEST_CASE("the stamp is found in each form that AMD and pytorch.org use") {
  const auto stamp = [](const char* text, bool whole = false) {
    return StampOf(Version::Parse(text).value(), whole);
  };
  CHECK(stamp("2.14.0+rocm10.1.0") == "10.1.0");
  CHECK(stamp("3.8.0+git669b31ac.rocm10.3.0a20261116") == "10.3.0a20261116");
  CHECK(stamp("2.9.1+rocm7.2.4.lw.git39497456") == "7.2.4");
  CHECK(stamp("10.2.0rc2", true) == "10.2.0rc2");
  CHECK(stamp("2.16.0+cu132").empty());
}

}  // namespace
}  // namespace mlstack::testing
