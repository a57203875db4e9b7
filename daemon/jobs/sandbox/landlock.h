// Limits a worker's file access with Landlock, on machines where namespaces are not available.
#pragma once

#include "common/base/status.h"
#include "mlstack/internal/supervisor.pb.h"

namespace mlstack::jobs {

// Returns the version of the kernel's Landlock interface, or 0 if it has none.
int LandlockVersion();
// From this version on, Landlock can keep a process from the machine's Unix sockets.
inline constexpr int kLandlockOfUnixSockets = 9;

// Limits this process and its descendants to the files of `limits`, /proc and a few devices.
// Requires no_new_privs.
Status RestrictFiles(const supervisor::Restrictions& limits);

}  // namespace mlstack::jobs
