#pragma once

#include <string>

#include "mlstack/v1/machine.pb.h"

namespace mlstack::change {

// How the running daemon came to be on this machine.
struct Installation {
  std::string program;
  bool from_deb = false;
  // If a distro's repository owns it: what upgrades it.
  std::string command;
};

Installation FindInstallation(const v1::Distro& distro);

}  // namespace mlstack::change
