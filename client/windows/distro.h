// Finds out whether a WSL distro is ready to run mlstack.
#pragma once

#include "client/windows/paths.h"
#include "client/windows/wsl.h"

namespace mlstack::windows {

struct Distro {
  Mounts mounts;
  bool wsl1 = false;
  bool systemd = false;
  bool mlstack = false;
};

// Starts the distro if it is stopped. Throws a Failure if it cannot be started.
Distro Examine(const Wsl& wsl);

// Throws a Failure for the first thing that keeps mlstack from working in the distro.
void RequireReady(const Distro& distro);

}  // namespace mlstack::windows
