// Parses the pages of a package index, in HTML (PEP 503) or JSON (PEP 691).
#pragma once

#include <set>
#include <string>

#include "common/base/status.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::tasks {

// Parses a project's page. Links are made absolute against `page_url`, and any that is not http or
// https is left out.
StatusOr<worker::Listing> ParseListing(const std::string& body, bool is_json,
                                       const std::string& page_url);

// The error for a page that should have listed a project's files.
Status NotAnIndexPage(const std::string& url);

// Returns the normalised project names on an index's front page, or none for any other page.
std::set<std::string> ParseProjectNames(const std::string& body, bool is_json,
                                        const std::string& page_url);

}  // namespace mlstack::tasks
