// A resumable download: a remote file, and a sparse local copy of the parts that have arrived.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "common/base/unique_fd.h"
#include "daemon/tasks/net/extents.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::tasks {

// The resolver reads a wheel's zip directory through this class, and the fetch task fills in the
// rest, in this job or a later one. So no byte is fetched twice. Several threads may fill different
// ranges.
class Download {
 public:
  // The package's hash and size may be unknown. Opening asks the server for the size and whether it
  // serves ranges.
  static StatusOr<std::unique_ptr<Download>> Open(Http& http, const std::string& folder,
                                                  const v1::Package& package);

  const std::string& url() const { return url_; }
  // Absent until the server has told, or the whole file has come.
  std::optional<uint64_t> size() const;
  bool ServesRanges() const;
  uint64_t Received() const;
  std::vector<Range> Missing() const;

  // Finds out the file's size. If the server does not serve ranges, this downloads the whole file.
  Status Start();
  // Fetches what is missing of `range`. If the file has changed on the server, it fails as kChanged
  // and the copy is discarded.
  Status Fill(Range range);
  // Fills `buffer` from `offset`, fetching what is missing. Sequential reads also fetch ahead.
  Status Read(uint64_t offset, std::span<char> buffer);
  // Closes the complete file, and gives its SHA-256. A file with the wrong one is discarded.
  StatusOr<std::string> Verify();

 private:
  class Receiver;

  Download(Http& http, std::string folder, const v1::Package& package);
  void Restore(const std::string& sha256);
  Status Inspect();
  Status Transfer(Range range);
  Status Accept(std::optional<uint64_t> size, const std::string& validator, bool ranges);
  Status Store(uint64_t offset, string_view data);
  Status CheckSize(uint64_t bytes) const;
  Status Save();
  void Discard();

  Http& http_;
  const std::string folder_;
  const std::string url_;
  // The size according to the index or the lock, or 0.
  const uint64_t declared_size_;
  UniqueFd file_;
  uint64_t read_ahead_ = 0;
  uint64_t read_ahead_end_ = 0;

  mutable std::mutex mutex_;
  worker::DownloadState state_;
  Extents extents_;
  bool discarded_ = false;
  std::chrono::steady_clock::time_point saved_;
};

}  // namespace mlstack::tasks
