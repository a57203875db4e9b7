#pragma once

#include <string>
#include <vector>

#include "daemon/base/ed25519.h"
#include "daemon/catalog/catalog.h"
#include "mlstack/internal/stored.pb.h"

namespace mlstack::catalog {

inline constexpr char kCatalog[] = "catalog";
inline constexpr char kReleaseList[] = "release list";

// A catalog or a release list under a header of comment lines, so that the file is still TOML:
//
//   # signature: KEY SIGNATURE        one or more, each of all that follows the last of them
//   # mlstack signed catalog, format 1
//   # sequence: 7
//   # expires: 2027-03-01T00:00:00Z
//   # min-version: 0.1.0
//   # trust: KEY                      none or more: the keys for the catalogs after this one
//   # end of header
struct SignedCatalog {
  std::string kind = kCatalog;
  std::vector<base::Signature> signatures;
  uint64_t sequence = 0;
  int64_t expires = 0;
  std::string min_version;
  Strings trust;
  // Header and catalog, with line feeds for line ends.
  std::string message;
};

// The message for `catalog`, which is yet to be signed.
std::string MessageFor(const SignedCatalog& header, string_view catalog);
std::string SignedText(const SignedCatalog& signed_catalog);
// It checks the form, and not the signatures.
StatusOr<SignedCatalog> ParseSigned(string_view text);

// Whether it has expired or needs a newer mlstack.
Status CheckUsable(const SignedCatalog& signed_catalog, int64_t now);

// The tier after one allowed step towards `wanted`. Only the override leaves blocked.
v1::Tier NextTier(v1::Tier from, v1::Tier wanted, bool unblock);

// The state as it stands under the `configured` keys. If one has been taken out, only they are
// trusted, and the state is empty unless one of them signed its copy.
stored::RemoteCatalog UnderKeys(stored::RemoteCatalog state, const Strings& configured);
// The state after accepting `text`, or why it is refused.
StatusOr<stored::RemoteCatalog> Accept(const stored::RemoteCatalog& state, string_view text,
                                       int64_t now, string_view kind = kCatalog);
// Whether `text`, though it was not accepted, is the latest word of a trusted key.
bool IsLaterWord(const stored::RemoteCatalog& state, string_view text);
// Whether the copy in a stored state is still as it was signed.
bool IsIntact(const stored::RemoteCatalog& state);
CatalogFile OverlayOf(const SignedCatalog& signed_catalog, const stored::RemoteCatalog& state);

}  // namespace mlstack::catalog
