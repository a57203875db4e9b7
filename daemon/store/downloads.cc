#include "daemon/store/downloads.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "daemon/base/sha256.h"

namespace mlstack::store {

std::string DownloadPath(const std::string& folder, const std::string& url) {
  return JoinPath(folder, base::Sha256Of(url).substr(0, 32));
}

std::string DownloadStatePath(const std::string& folder, const std::string& url) {
  return DownloadPath(folder, url) + ".state";
}

void DiscardDownload(const std::string& folder, const std::string& url) {
  ::unlink(DownloadStatePath(folder, url).c_str());
  ::unlink(DownloadPath(folder, url).c_str());
}

uint64_t BytesDownloaded(const std::string& folder, const base::Packages& packages) {
  uint64_t bytes = 0;
  for (const v1::Package& package : packages) {
    if (struct stat info{}; ::lstat(DownloadPath(folder, package.url()).c_str(), &info) == 0) {
      bytes += static_cast<uint64_t>(info.st_blocks) * 512;
    }
  }
  return bytes;
}

void TidyDownloads(const std::string& folder, std::time_t since) {
  constexpr std::time_t kWeek = std::time_t{7} * 24 * 3600;
  for (const std::string& name : ListDir(folder)) {
    const std::string path = JoinPath(folder, name);
    struct stat info{};
    if (::lstat(path.c_str(), &info) == 0 &&
        (info.st_mtime >= since - 1 || info.st_mtime < since - kWeek)) {
      ::unlink(path.c_str());
    }
  }
}

}  // namespace mlstack::store
