#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/catalog/signed/signed_catalog.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack::catalog {

// The last good copy of the site's signed catalog, and what is known against older ones. Its bans
// hold even when the rest of it cannot be used. Any thread may call it.
class RemoteCatalog {
 public:
  RemoteCatalog(RemoteCatalogConfig config, std::string path);

  // Null if no signed catalog is configured.
  std::shared_ptr<const CatalogFile> Overlay(int64_t now) const;
  v1::CatalogState State(int64_t now) const;
  bool IsDue(int64_t now) const;

  // It fails if the site may have bans that this machine does not apply.
  Status CheckBansKnown() const;

  // Downloads the catalog with `fetch`, and takes the outcome unless that is a cancellation. The
  // error says why nothing was accepted.
  Status Refresh(const std::function<StatusOr<std::string>()>& fetch);

 private:
  Status Offer(const StatusOr<std::string>& text, int64_t now);
  Status Store(const stored::RemoteCatalog& state) const;
  void Use(stored::RemoteCatalog state);

  const RemoteCatalogConfig config_;
  const std::string path_;
  // Without the kept sequence, a replay could not be told.
  Status loaded_;
  // Held through each offer. What follows changes only under both mutexes.
  std::mutex offer_mutex_;
  mutable std::mutex mutex_;
  stored::RemoteCatalog state_;
  SignedCatalog copy_;
  // All of the copy, if there is one, and only what the site forbids.
  std::shared_ptr<const CatalogFile> overlay_;
  std::shared_ptr<const CatalogFile> bans_;
  // Why the bans of the site's latest catalog are not among those.
  Status unheeded_;
  Status unsaved_;
};

}  // namespace mlstack::catalog
