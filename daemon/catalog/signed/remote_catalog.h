// Keeps the last good copy of the signed catalog that a site publishes for its machines, and the
// sequence number that rules out older ones.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/catalog/signed/signed_catalog.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack::catalog {

// The copy's bans apply even when the rest of it cannot be used. The class is thread-safe.
class RemoteCatalog {
 public:
  RemoteCatalog(RemoteCatalogConfig config, std::string path);

  // Returns the file to merge over the built-in catalog: the whole copy if it is usable, and
  // otherwise only its bans. Returns null if no signed catalog is configured.
  std::shared_ptr<const CatalogFile> Overlay(int64_t now) const;
  v1::CatalogState State(int64_t now) const;
  bool IsDue(int64_t now) const;

  // Fails if the site may have bans that this machine does not apply.
  Status CheckBansKnown() const;

  // Downloads the catalog with `fetch`, and records the outcome unless the download was cancelled.
  // The error says why no catalog was accepted.
  Status Refresh(const std::function<StatusOr<std::string>()>& fetch);

 private:
  Status Offer(const StatusOr<std::string>& text, int64_t now);
  Status Store(const stored::RemoteCatalog& state) const;
  void Use(stored::RemoteCatalog state);

  const RemoteCatalogConfig config_;
  const std::string path_;
  // The error from loading the stored state, if any. Refresh then fails, since a replay cannot be
  // detected without the stored sequence.
  Status loaded_;
  // offer_mutex_ is held throughout Offer. The members below change only under both mutexes.
  std::mutex offer_mutex_;
  mutable std::mutex mutex_;
  stored::RemoteCatalog state_;
  SignedCatalog copy_;
  // overlay_ is the whole copy, or null if there is none. bans_ holds only the site's bans.
  std::shared_ptr<const CatalogFile> overlay_;
  std::shared_ptr<const CatalogFile> bans_;
  // Why the bans of the site's latest catalog are not applied: it could not be parsed (unheeded_)
  // or stored (unsaved_).
  Status unheeded_;
  Status unsaved_;
};

}  // namespace mlstack::catalog
