#include "daemon/util/sha256.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <cstdlib>

namespace mlstack {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // Going on would call every file's hash the same.
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) std::abort();
}

void Sha256::Update(string_view data) {
  EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

std::string Sha256::FinishRaw() {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

std::string Sha256::Finish() { return absl::BytesToHexString(FinishRaw()); }

std::string Sha256Of(string_view data) {
  Sha256 hash;
  hash.Update(data);
  return hash.Finish();
}

bool IsSha256(string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == string_view::npos;
}

}  // namespace mlstack
