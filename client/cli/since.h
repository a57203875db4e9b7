// Parses the time that follows --since.
#pragma once

#include <cstdint>

#include "common/base/status.h"

namespace mlstack {

// Returns seconds from 1970 for "90m", "2 days ago", "yesterday", "2026-12-24 18:00" (local time)
// or an RFC 3339 time.
StatusOr<int64_t> ParseSince(string_view written, int64_t now);

}  // namespace mlstack
