// The format of a signed catalog or release list, and the rules for accepting one: trusted keys,
// sequence numbers, expiry, and limits on how a component's tier may change.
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
  // The signed bytes: the header after the signatures, and the catalog, with LF line endings.
  std::string message;
};

// Returns the bytes to sign: the header's fields, followed by `catalog`.
std::string MessageFor(const SignedCatalog& header, string_view catalog);
std::string SignedText(const SignedCatalog& signed_catalog);
// Parses the header. Does not verify the signatures.
StatusOr<SignedCatalog> ParseSigned(string_view text);

// Fails if the catalog has expired or needs a newer mlstack.
Status CheckUsable(const SignedCatalog& signed_catalog, int64_t now);

// Returns the tier after one allowed step towards `wanted`. A move between validated and
// experimental stops at candidate, and a blocked component stays blocked unless `unblock` is set.
v1::Tier NextTier(v1::Tier from, v1::Tier wanted, bool unblock);

// Returns the state updated for the `configured` keys. If the admin has removed a key, only the
// configured keys stay trusted, and the state is cleared unless one of them signed the stored copy.
stored::RemoteCatalog UnderKeys(stored::RemoteCatalog state, const Strings& configured);
// Returns the state after accepting `text`, or an error that says why it is refused.
StatusOr<stored::RemoteCatalog> Accept(const stored::RemoteCatalog& state, string_view text,
                                       int64_t now, string_view kind = kCatalog);
// Whether a trusted key signed `text` with a higher sequence than any seen so far. The bans of such
// a catalog apply even if Accept refuses it.
bool IsLaterWord(const stored::RemoteCatalog& state, string_view text);
// Whether the copy in a stored state is still as it was signed.
bool IsIntact(const stored::RemoteCatalog& state);
CatalogFile OverlayOf(const SignedCatalog& signed_catalog, const stored::RemoteCatalog& state);

}  // namespace mlstack::catalog
