#include "daemon/base/ed25519.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <memory>

namespace mlstack::base {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr size_t kSignatureBytes = 64;

template <typename T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;
using OwnedKey = Owned<EVP_PKEY, EVP_PKEY_free>;
using OwnedDigest = Owned<EVP_MD_CTX, EVP_MD_CTX_free>;
using OwnedBio = Owned<BIO, BIO_free>;

const unsigned char* BytesOf(string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* WritableBytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

// Returns the bytes, or "" unless `text` is the canonical base64 of exactly `size` bytes.
std::string Decoded(const std::string& text, size_t size) {
  std::string bytes;
  return absl::Base64Unescape(text, &bytes) && bytes.size() == size &&
                 absl::Base64Escape(bytes) == text
             ? bytes
             : "";
}

}  // namespace

bool IsPublicKey(const std::string& key) { return !Decoded(key, kKeyBytes).empty(); }

bool IsSignatureOf(const std::string& key, string_view message, const std::string& signature) {
  const std::string raw_key = Decoded(key, kKeyBytes);
  const std::string raw = Decoded(signature, kSignatureBytes);
  if (raw_key.empty() || raw.empty()) return false;
  const OwnedKey parsed(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, BytesOf(raw_key), raw_key.size()));
  const OwnedDigest context(EVP_MD_CTX_new());
  return parsed && context &&
         EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, parsed.get()) == 1 &&
         EVP_DigestVerify(context.get(), BytesOf(raw), raw.size(), BytesOf(message),
                          message.size()) == 1;
}

StatusOr<std::string> NewPrivateKey() {
  const OwnedKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));
  const OwnedBio out(BIO_new(BIO_s_mem()));
  if (!key || !out ||
      PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    return Failure("OpenSSL cannot make an Ed25519 key");
  }
  char* pem = nullptr;
  const auto size = BIO_get_mem_data(out.get(), &pem);
  return std::string(pem, size);
}

StatusOr<Signature> SignWith(string_view private_key, string_view message) {
  const OwnedBio in(BIO_new_mem_buf(private_key.data(), static_cast<int>(private_key.size())));
  const OwnedKey key(PEM_read_bio_PrivateKey(in.get(), nullptr, nullptr, nullptr));
  if (!key || EVP_PKEY_get_id(key.get()) != EVP_PKEY_ED25519) {
    return BadInput("it is not an Ed25519 private key in PEM",
                    "make one with `mlstack-catalog keygen`");
  }
  std::string raw_key(kKeyBytes, '\0');
  std::string raw(kSignatureBytes, '\0');
  size_t key_size = raw_key.size();
  size_t size = raw.size();
  const OwnedDigest context(EVP_MD_CTX_new());
  if (EVP_PKEY_get_raw_public_key(key.get(), WritableBytes(raw_key), &key_size) != 1 ||
      EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), WritableBytes(raw), &size, BytesOf(message), message.size()) !=
          1) {
    return Failure("OpenSSL cannot sign with it");
  }
  return Signature{absl::Base64Escape(raw_key), absl::Base64Escape(raw)};
}

}  // namespace mlstack::base
