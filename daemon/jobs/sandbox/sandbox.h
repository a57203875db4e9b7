#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/base/text.h"

namespace mlstack::jobs {

// A path outside the sandbox, and where it appears inside.
struct Mount {
  std::string source;
  std::string target;
};

// What a worker may reach, besides the system's own programs, libraries and /etc.
struct Confinement {
  // Its working folder.
  std::string scratch;
  Strings writable;
  std::vector<Mount> readable;
  std::vector<Mount> devices;
  bool network = false;
};

// The folders that every worker may read, of which some may be links or missing.
Strings SystemFolders();

// The arguments of bwrap up to "--". As root it makes no user namespace, so the card's groups keep
// their meaning. What it starts gets no capability.
Strings SandboxArguments(const Confinement& confinement, bool as_root);

struct GpuAccess {
  std::vector<Mount> devices;
  std::vector<Mount> readable;
  // The groups of the device nodes, never root's.
  std::vector<gid_t> groups;
};

// What it takes to compute on the GPUs below `sysroot`.
GpuAccess FindGpuAccess(const std::string& sysroot);

}  // namespace mlstack::jobs
