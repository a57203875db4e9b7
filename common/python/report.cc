#include "common/python/report.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/json_util.h>

namespace mlstack {
namespace {

constexpr char kReportPrefix[] = "mlstack-report: ";

}  // namespace

bool IsReportLine(string_view line) { return absl::StartsWith(line, kReportPrefix); }

std::optional<report::Report> ParseReport(string_view line) {
  report::Report report;
  if (!absl::ConsumePrefix(&line, kReportPrefix) ||
      !google::protobuf::util::JsonStringToMessage(std::string(line), &report).ok())
    return std::nullopt;
  return report;
}

}  // namespace mlstack
