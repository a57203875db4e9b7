#pragma once

#include <string>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace mlstack {

// Where a daemon keeps its things when its configuration does not say.
struct Locations {
  std::string config;
  std::string catalog_dir;
  std::string socket;
  std::string state_dir;
};

Locations SystemLocations();
// Under this user's XDG folders.
Locations UserLocations();
// The system's for root, else the user's.
Locations DefaultLocations();

bool RunsUnderSystemd();

// These take a path of any length, which a sockaddr_un does not. They fail with UNAVAILABLE
// when nobody listens and with PERMISSION_DENIED when the socket is out of reach.
StatusOr<UniqueFd> ConnectSocket(const std::string& path);
StatusOr<UniqueFd> ListenOnSocket(const std::string& path);

// gRPC metadata keys.
inline constexpr char kHintTrailer[] = "mlstack-hint-bin";
inline constexpr char kReasonTrailer[] = "mlstack-reason";
// Sent as "1" by a client whose user can answer a password prompt.
inline constexpr char kInteractiveHeader[] = "mlstack-interactive";

}  // namespace mlstack
