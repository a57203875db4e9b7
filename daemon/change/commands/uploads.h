// Receives the files that a client uploads for `mlstack import`.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/base/sha256.h"
#include "daemon/jobs/workers.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack::change {

// Each file is stored under its hash, so that no name chosen by the client becomes a path.
struct Uploads {
  // Null until the first file arrives.
  std::shared_ptr<const jobs::Scratch> folder;
  std::map<std::string, std::string> sha256_by_name;

  StatusOr<std::string> Text(const std::string& name) const;
};

// Writes one stream of chunks into `uploads`.
class UploadReceiver {
 public:
  static constexpr size_t kMostFiles = 10'000;

  UploadReceiver(jobs::Workers& workers, Uploads& uploads) : workers_(workers), uploads_(uploads) {}
  Status Take(const v1::UploadChunk& chunk);
  Status Finish();

 private:
  jobs::Workers& workers_;
  Uploads& uploads_;
  std::string name_;
  UniqueFd file_;
  std::optional<base::Sha256> hash_;
};

}  // namespace mlstack::change
