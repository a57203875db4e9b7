#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"

// What the daemon and the client agree on below gRPC.

namespace mlstack {

inline constexpr size_t kMostRequestBytes = size_t{64} << 10U;

// The HTTP/2 frames that turn a connection away, for any gRPC client, with `why` as their text.
std::string RefusalFrames(string_view why);
// That text, if a connection's first bytes are such frames.
std::optional<std::string> RefusalIn(string_view first_bytes);

// Where this user's daemon listens if it cannot make its `usual` socket, as in a home that is
// read-only. It is in a folder in memory, which no other user may have made or be able to enter.
StatusOr<std::string> SpareSocket(const std::string& usual, bool make_folder);

}  // namespace mlstack
