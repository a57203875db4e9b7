#include "daemon/base/sha256.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <cstdlib>

#include "common/base/files.h"

namespace mlstack::base {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // Without a digest context, every file would get the same hash.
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

StatusOr<std::string> RawSha256OfFile(const std::string& path) {
  ASSIGN_OR_RETURN(const UniqueFd file, Open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  Sha256 hash;
  std::array<char, 65536> buffer;  // NOLINT(*-member-init): read() fills it.
  while (true) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count < 0) return ErrnoError("cannot read ", path);
    if (count == 0) return hash.FinishRaw();
    hash.Update(string_view(buffer.data(), count));
  }
}

bool IsSha256(string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == string_view::npos;
}

}  // namespace mlstack::base
