// Finds out how the running daemon was installed, which decides how it can be upgraded.
#pragma once

#include <string>

#include "mlstack/v1/machine.pb.h"

namespace mlstack::change {

struct Installation {
  std::string program;
  bool from_deb = false;
  // The command that upgrades mlstack, if it came from a distro's repository. Otherwise "".
  std::string command;
};

Installation FindInstallation(const v1::Distro& distro);

}  // namespace mlstack::change
