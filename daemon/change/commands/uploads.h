#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/base/sha256.h"
#include "daemon/service/wiring.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack {

// The files that a client has sent for an import. Each is kept under its hash, so that no name of
// the client's becomes a path.
struct Uploads {
  // Null until something has come.
  std::shared_ptr<const Scratch> folder;
  std::map<std::string, std::string> sha256_by_name;

  StatusOr<std::string> Text(const std::string& name) const;
};

// Takes one stream of chunks.
class UploadReceiver {
 public:
  static constexpr size_t kMostFiles = 10'000;

  UploadReceiver(Context& context, Uploads& uploads) : context_(context), uploads_(uploads) {}
  Status Take(const v1::UploadChunk& chunk);
  Status Finish();

 private:
  Context& context_;
  Uploads& uploads_;
  std::string name_;
  UniqueFd file_;
  std::optional<Sha256> hash_;
};

}  // namespace mlstack
