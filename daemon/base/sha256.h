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
  // In lower-case hex.
  std::string Finish();
  // The 32 bytes themselves.
  std::string FinishRaw();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256Of(string_view data);
// The 32 bytes of a regular file's hash. It follows no link.
StatusOr<std::string> RawSha256OfFile(const std::string& path);
bool IsSha256(string_view text);

}  // namespace mlstack::base
