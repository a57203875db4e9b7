// Finds out how the running daemon was installed, which decides how it can be upgraded.
#pragma once

#include <optional>
#include <string>

#include "daemon/catalog/signed/release_list.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::change {

struct Installation {
  std::string program;
  catalog::ReleaseKind kind = catalog::ReleaseKind::kArchive;
  // The command that upgrades mlstack, if it came from a distro's repository. Otherwise "".
  std::string command;
};

// Returns the name of a Python of the distro's that can run the switch. The Python that mlstack
// installs for stacks is a download, so it never runs as root.
std::optional<std::string> FindPythonForSwitch();

// rpm does not record where a package came from. The release's own .rpm is taken for a repository's
// unless a release list is configured.
Installation FindInstallation(const v1::Distro& distro, bool has_release_list);

}  // namespace mlstack::change
