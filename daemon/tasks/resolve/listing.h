#pragma once

#include <set>
#include <string>

#include "common/base/status.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::tasks {

// Reads a project's page on a package index, in HTML (PEP 503) or JSON (PEP 691). Links are made
// absolute against `page_url`, and any that is not http or https is left out.
StatusOr<worker::Listing> ParseListing(const std::string& body, bool is_json,
                                       const std::string& page_url);

// The error for a page that should have listed a project's files.
Status NotAnIndexPage(const std::string& url);

// The normal names on an index's front page. Empty for any other page.
std::set<std::string> ParseProjectNames(const std::string& body, bool is_json,
                                        const std::string& page_url);

}  // namespace mlstack::tasks
