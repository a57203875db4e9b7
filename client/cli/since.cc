#include "client/cli/since.h"

#include <absl/strings/strip.h>
#include <absl/time/time.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace mlstack {
namespace {

std::optional<int64_t> ParseSpan(string_view text) {
  static const RE2 kPart(
      R"((\d{1,9}(?:\.\d+)?) *(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?|rs?)?|)"
      R"((d)(?:ays?)?|(w)(?:eeks?)?) *)");
  text = absl::StripSuffix(absl::StripPrefix(text, "-"), "ago");
  re2::StringPiece rest(text.data(), text.size());
  double seconds = 0;
  do {
    constexpr std::array<double, 5> kUnits = {1, 60, 3600, 86'400, 604'800};
    double number = 0;
    std::array<std::string, 5> unit;
    if (!RE2::Consume(&rest, kPart, &number, unit.data(), &unit[1], &unit[2], &unit[3], &unit[4])) {
      return std::nullopt;
    }
    for (size_t i = 0; i < unit.size(); ++i) seconds += unit[i].empty() ? 0 : number * kUnits[i];
  } while (!rest.empty());
  return static_cast<int64_t>(std::min(seconds, 1e12));
}

std::optional<absl::Time> ParseDate(const std::string& text, absl::Time now) {
  const absl::TimeZone local = absl::LocalTimeZone();
  if (text == "today" || text == "yesterday") {
    return absl::FromCivil(absl::ToCivilDay(now, local) - (text == "today" ? 0 : 1), local);
  }
  if (text.empty() || !absl::ascii_isdigit(text[0])) return std::nullopt;
  for (const char* form : {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d%ET%H:%M:%S", "%Y-%m-%d%ET%H:%M",
                           "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    if (absl::Time time; absl::ParseTime(form, text, local, &time, nullptr)) return time;
  }
  return std::nullopt;
}

}  // namespace

StatusOr<int64_t> ParseSince(string_view written, int64_t now) {
  const std::string text = Folded(written);
  if (const auto span = ParseSpan(text)) return std::max<int64_t>(now - *span, 0);
  const auto date = ParseDate(text, absl::FromUnixSeconds(now));
  if (date && absl::ToUnixSeconds(*date) <= now) {
    return std::max<int64_t>(absl::ToUnixSeconds(*date), 0);
  }
  return BadInput(
      StrCat("--since `", OneLine(written, 60), "` is ", date ? "in the future" : "not a time"),
      "write it like 90m, 7d, yesterday or \"2026-01-31 18:00\"");
}

}  // namespace mlstack
