#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

// What the daemon and the client agree on below gRPC.

namespace mlstack {

// These take a path of any length, which a sockaddr_un does not. They fail with UNAVAILABLE
// when nobody listens and with PERMISSION_DENIED when the socket is out of reach.
StatusOr<UniqueFd> ConnectSocket(const std::string& path);
StatusOr<UniqueFd> ListenOnSocket(const std::string& path);

// gRPC metadata keys.
inline constexpr char kHintTrailer[] = "mlstack-hint-bin";
inline constexpr char kReasonTrailer[] = "mlstack-reason";
// Sent as "1" by a client whose user can answer a password prompt.
inline constexpr char kInteractiveHeader[] = "mlstack-interactive";

inline constexpr size_t kMostRequestBytes = size_t{64} << 10U;

// The HTTP/2 frames that turn a connection away, for any gRPC client, with `why` as their text.
std::string RefusalFrames(string_view why);
// That text, if a connection's first bytes are such frames.
std::optional<std::string> RefusalIn(string_view first_bytes);

// Where this user's daemon listens if it cannot make its `usual` socket, as in a home that is
// read-only. It is in a folder in memory, which no other user may have made or be able to enter.
StatusOr<std::string> SpareSocket(const std::string& usual, bool make_folder);

}  // namespace mlstack
