// Gives jobs the catalog, after fetching the site's signed catalog if one is configured.
#pragma once

#include "daemon/catalog/catalog.h"
#include "daemon/catalog/signed/remote_catalog.h"
#include "daemon/jobs/job.h"

namespace mlstack::change {

class CatalogRefresher {
 public:
  // `url` is the signed catalog's, or "".
  CatalogRefresher(std::string url, catalog::RemoteCatalog& remote,
                   catalog::CatalogSource& catalogs, jobs::Workers& workers)
      : url_(std::move(url)), remote_(remote), catalogs_(catalogs), workers_(workers) {}

  // Fetches the signed catalog now. This is the work of `mlstack refresh`.
  Status Refresh(jobs::Job& job);
  // Fetches the signed catalog if that is due, or with `always`. A failed fetch is only a notice.
  Status RefreshIfDue(jobs::Job& job, bool always);
  Status CheckBansKnown() const { return remote_.CheckBansKnown(); }
  StatusOr<std::shared_ptr<const Catalog>> Get() { return catalogs_.Get(); }

 private:
  const std::string url_;
  catalog::RemoteCatalog& remote_;
  catalog::CatalogSource& catalogs_;
  jobs::Workers& workers_;
};

}  // namespace mlstack::change
