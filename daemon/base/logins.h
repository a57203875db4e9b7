#pragma once

#include <string>
#include <vector>

#include "common/base/text.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::base {

// With four digits after it, this stands for a token in a URL that is shown, logged or stored.
inline constexpr char kHiddenToken[] = "****";

// The URL of an index without its login, and with each part of its path hidden that looks like a
// token rather than a word.
std::string PublicIndex(const std::string& url);

// For the output of a program that was given the index's full URL.
std::string WithoutTokensOf(const std::string& index, std::string text);

// Returns the URL of every index, each with its login.
Strings IndexUrls(const worker::Routing& routing);

// The secrets in the configured URLs. All other code sees only public URLs, and the HTTP client
// puts the secrets back, for their own origin alone.
class Logins {
 public:
  explicit Logins(const Strings& urls);

  // "user:password", or "".
  std::string CredentialsFor(const std::string& url) const;
  std::string Hide(std::string url) const;
  std::string Reveal(std::string url) const;

 private:
  struct Login {
    std::string origin;
    std::string public_url;
    std::string credentials;
    Strings tokens;
  };

  // One server may hold several indexes, each with its own login.
  const Login* Closest(const std::string& url, bool with_tokens) const;

  std::vector<Login> logins_;
};

}  // namespace mlstack::base
