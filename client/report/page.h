// Renders the benchmarks and diagnostics of `mlstack report` as an HTML page.
#pragma once

#include <string>

#include "client/doctor/report.h"
#include "mlstack/v1/probe.pb.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

struct ReportData {
  v1::Results results;
  v1::DaemonStatus status;
  // The errors of tests that could not begin.
  Strings errors;
  // The names to redact from the page.
  Identity identity;
};

// One HTML file, with no script and nothing to fetch.
std::string ReportPage(const ReportData& data);

}  // namespace mlstack
