#pragma once

#include "common/base/status.h"
#include "mlstack/internal/supervisor.pb.h"

namespace mlstack::jobs {

// The version of the kernel's Landlock interface, or 0.
int LandlockVersion();
// From this version on, it can keep a process from the machine's Unix sockets.
inline constexpr int kLandlockOfUnixSockets = 9;

// Leaves this process and its descendants no file but those of `limits`, /proc and a few devices.
// It needs no_new_privs.
Status RestrictFiles(const supervisor::Restrictions& limits);

}  // namespace mlstack::jobs
