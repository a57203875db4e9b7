// The folder of partial downloads. Workers write these files; the daemon measures and removes them.
#pragma once

#include <ctime>
#include <string>

#include "daemon/base/packages.h"

namespace mlstack::store {

// Returns the path of the sparse file into which `url` is downloaded.
std::string DownloadPath(const std::string& folder, const std::string& url);
// Returns the path of the file that lists which bytes of `url` have arrived.
std::string DownloadStatePath(const std::string& folder, const std::string& url);
void DiscardDownload(const std::string& folder, const std::string& url);

// Returns the disk space that partial downloads of these packages take.
uint64_t BytesDownloaded(const std::string& folder, const base::Packages& packages);
// Removes the partial downloads that were touched since `since`, or not for a week.
void TidyDownloads(const std::string& folder, std::time_t since);

}  // namespace mlstack::store
