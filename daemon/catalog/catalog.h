#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "daemon/catalog/site_files.h"
#include "mlstack/internal/catalog.pb.h"

// Every layer above uses this name.
namespace mlstack {
using catalog::Catalog;
}  // namespace mlstack

namespace mlstack::catalog {

struct CatalogFile {
  std::string path;
  std::string text;
  // It came from another machine, and may name no file of this one. Without a text it stands for
  // one that cannot be had, and what later files build on it is left out.
  bool remote = false;
  // These replace the tiers as they stand after it.
  std::map<std::string, v1::Tier> tiers;
  // Catalogs of which only the bans count: known_bad, blocked tiers and `refuse`. They are merged
  // after `text`, and may be of a newer mlstack.
  Strings bans;
  // If this is an error, no catalog can be built.
  Status problem;
};

// Gives the text of a check_file or script_file.
using ScriptReader = std::function<StatusOr<std::string>(const std::string& path)>;

// The built-in catalog with `files` merged over it in order, and checked. Each check_file
// and script_file has been read into its check or script.
StatusOr<Catalog> BuildCatalog(const std::vector<CatalogFile>& files);
StatusOr<Catalog> BuildCatalog(const std::vector<CatalogFile>& files, const ScriptReader& read);

// The id of the component that `name` means, with the nearest name suggested if there is none.
StatusOr<std::string> FindComponent(const Catalog& catalog, string_view name);

// Returns "wheels", "source", "cmake", "overlay", "app" or "system".
std::string KindOf(const catalog::Component& component);

// The catalog as it is on disk now: an admin's edit needs no restart.
class CatalogSource {
 public:
  // `overlay` gives what comes between the built-in catalog and the folders, or null.
  using Overlay = std::function<std::shared_ptr<const CatalogFile>()>;
  explicit CatalogSource(Strings folders, Overlay overlay = [] { return nullptr; });

  // It fails after three seconds if a file does not answer, and at once from then on.
  StatusOr<std::shared_ptr<const Catalog>> Get();
  // For what must keep working: the built-in catalog while the admin's files are wrong, and the
  // last good one, after a second, while one of them does not answer.
  std::shared_ptr<const Catalog> GetOrBuiltin();
  const Catalog& builtin() const { return *builtin_; }

 private:
  // Gives up the lock while it reads.
  void Update(std::unique_lock<std::mutex>& lock, SiteFiles::Clock::duration patience);
  void Reload(SiteFiles::Clock::duration patience);

  const std::shared_ptr<const Catalog> builtin_;
  const Overlay overlay_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::shared_ptr<const Catalog> fallback_;
  // The thread that sets this has all that follows to itself.
  bool busy_ = false;
  SiteFiles files_;
  // What `loaded_` was made of.
  std::shared_ptr<const CatalogFile> loaded_overlay_;
  SiteTexts texts_;
  Strings scripts_;
  StatusOr<std::shared_ptr<const Catalog>> loaded_;
};

}  // namespace mlstack::catalog
