// Turns one of the catalog's system package sets into steps for apt, dnf, zypper or pacman. The
// commands are written here and not in the catalog, because they run as root and a catalog may come
// from another machine.
#pragma once

#include <string>
#include <vector>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::plan {

struct SystemStep {
  // A file to write, or else a command.
  std::string file;
  std::string contents;
  Strings command;
};

struct SystemOrder {
  // The id of the package set: a [system.ID] table of the catalog.
  std::string package_set;
  Strings targets;
  // The root folder to install into. It is passed to dnf, zypper or pacman unless it is "/".
  std::string root;
  // The repository's signing key, once it has been fetched.
  std::string key;
};

// Returns the repository that has the package set for this distro, or null if the distro's own
// repositories have it.
StatusOr<const catalog::Repository*> RepositoryFor(const Catalog& catalog,
                                                   const std::string& package_set,
                                                   const v1::Machine& machine);

StatusOr<std::vector<SystemStep>> SystemSteps(const Catalog& catalog, const v1::Machine& machine,
                                              const SystemOrder& order);

// Returns the package manager's source files for other repositories that offer another release of
// the same packages.
Strings RivalSources(const Catalog& catalog, const v1::Machine& machine, const SystemOrder& order);

// The fingerprints of the primary keys in the lines of `gpg --show-keys --with-colons`.
Strings PrimaryFingerprints(const Strings& lines);
// Whether a package manager's output says that another one holds its lock.
bool IsLockedOut(const std::string& output);

}  // namespace mlstack::plan
