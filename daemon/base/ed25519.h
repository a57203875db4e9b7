// Makes and verifies Ed25519 signatures. Public keys and signatures are in base64, and private keys
// in PEM.
#pragma once

#include <string>

#include "common/base/status.h"

namespace mlstack::base {

bool IsPublicKey(const std::string& key);
bool IsSignatureOf(const std::string& key, string_view message, const std::string& signature);

StatusOr<std::string> NewPrivateKey();
struct Signature {
  std::string key;
  std::string signature;
};
StatusOr<Signature> SignWith(string_view private_key, string_view message);

}  // namespace mlstack::base
