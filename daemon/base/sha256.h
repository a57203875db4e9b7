// SHA-256 hashes of strings, streams and files.
#pragma once

#include <memory>
#include <string>

#include "common/base/status.h"

struct evp_md_ctx_st;

namespace mlstack::base {

class Sha256 {
 public:
  Sha256();

  void Update(string_view data);
  // Returns the hash in lower-case hex.
  std::string Finish();
  // Returns the hash as 32 raw bytes.
  std::string FinishRaw();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256Of(string_view data);
// Returns a file's hash as 32 raw bytes. Fails if `path` is a symbolic link.
StatusOr<std::string> RawSha256OfFile(const std::string& path);
bool IsSha256(string_view text);

}  // namespace mlstack::base
