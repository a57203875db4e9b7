#pragma once

#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/machine.pb.h"

// How each package manager installs a catalog's system recipe. The commands are written here and
// not in the catalog, because they run as root and a catalog may come from another machine.

namespace mlstack::plan {

struct SystemStep {
  // A file to write, or else a command.
  std::string file;
  std::string contents;
  Strings command;
};

struct SystemOrder {
  std::string recipe;
  Strings targets;
  // The system's root. Another one than "/" is passed to the package manager.
  std::string root;
  // The repository's signing key, once it has been fetched.
  std::string key;
};

// The repository that this distro takes the recipe from, or null for its own.
StatusOr<const catalog::Repository*> RepositoryFor(const Catalog& catalog,
                                                   const std::string& recipe,
                                                   const v1::Machine& machine);

StatusOr<std::vector<SystemStep>> SystemSteps(const Catalog& catalog, const v1::Machine& machine,
                                              const SystemOrder& order);

// The files of other repositories that have the same packages in another release.
Strings RivalSources(const Catalog& catalog, const v1::Machine& machine, const SystemOrder& order);

// The fingerprints of the primary keys in the lines of `gpg --show-keys --with-colons`.
Strings PrimaryFingerprints(const Strings& lines);
// Whether a package manager's output says that another one holds its lock.
bool IsLockedOut(const std::string& output);

}  // namespace mlstack::plan
