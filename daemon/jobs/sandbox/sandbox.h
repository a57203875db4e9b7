// Describes what a worker may reach, and turns that into arguments for bubblewrap.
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
  // The worker's working folder.
  std::string scratch;
  Strings writable;
  std::vector<Mount> readable;
  std::vector<Mount> devices;
  bool network = false;
};

// Returns the bwrap programs to try, in order. The distro's is first, since AppArmor may allow
// namespaces only to it. A release has its own, for a machine with none or one older than 0.5.
Strings FindBubblewraps();

// Returns the folders that every worker may read. Some may be links or missing.
Strings SystemFolders();

// Returns the arguments of bwrap, up to "--". As root, bwrap makes no user namespace, so that the
// GPU's groups keep their meaning. The sandboxed program gets no capabilities.
Strings SandboxArguments(const Confinement& confinement, bool as_root);

struct GpuAccess {
  std::vector<Mount> devices;
  std::vector<Mount> readable;
  // The groups of the device nodes, never root's.
  std::vector<gid_t> groups;
};

// Returns the devices, folders and groups that computing on the GPUs below `sysroot` needs.
GpuAccess FindGpuAccess(const std::string& sysroot);

}  // namespace mlstack::jobs
