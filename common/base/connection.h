// What the daemon and its clients agree on below gRPC: the Unix socket, the metadata keys, and how
// a connection is refused.
#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

namespace mlstack {

// Both functions take a path of any length, unlike sockaddr_un. ConnectSocket fails with
// UNAVAILABLE if nobody listens, and with PERMISSION_DENIED if this user may not open the socket.
StatusOr<UniqueFd> ConnectSocket(const std::string& path);
StatusOr<UniqueFd> ListenOnSocket(const std::string& path);

// gRPC metadata keys.
inline constexpr char kHintTrailer[] = "mlstack-hint-bin";
inline constexpr char kReasonTrailer[] = "mlstack-reason";
// Sent as "1" by a client whose user can answer a password prompt.
inline constexpr char kInteractiveHeader[] = "mlstack-interactive";

inline constexpr size_t kMostRequestBytes = size_t{64} << 10U;

// Returns HTTP/2 frames that make any gRPC client give up the connection, with `why` as the reason.
std::string RefusalFrames(string_view why);
// Returns the reason if a connection's first bytes are RefusalFrames.
std::optional<std::string> RefusalIn(string_view first_bytes);

// Returns where this user's daemon listens if it cannot create its `usual` socket, as in a
// read-only home. The folder is in /dev/shm, and is refused if another user owns it or can enter
// it.
StatusOr<std::string> SpareSocket(const std::string& usual, bool make_folder);

}  // namespace mlstack
