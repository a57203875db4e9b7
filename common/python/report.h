// Reads the results that mlstack's Python scripts and its probe program print among their other
// output. proto/mlstack/internal/report.proto describes them.
#pragma once

#include <optional>

#include "common/base/status.h"
#include "mlstack/internal/report.pb.h"

namespace mlstack {

// Whether the line is meant as a report, even if it cannot be read.
bool IsReportLine(string_view line);

// Returns the report on this line, or nothing for ordinary output and for a damaged report.
std::optional<report::Report> ParseReport(string_view line);

}  // namespace mlstack
