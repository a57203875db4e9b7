// Turns doctor's findings into text for the terminal, and into a redacted bug report.
#pragma once

#include <string>

#include "client/doctor/examination.h"

namespace mlstack {

std::string FindingsText(const v1::Findings& findings, bool wrap = true);
std::string FactsText(const v1::Findings& findings);

// For a bug report: the facts, the findings, and the variables and packages that bear on them.
std::string BugReport(const Examination& exam);

struct Identity {
  std::string home;
  std::string user;
  std::string host;
};
Identity CallersIdentity();
// Removes the identity from the text, along with addresses, logins, tokens and GPU serial numbers.
std::string Redacted(std::string text, const Identity& identity);

}  // namespace mlstack
