// Writes and reads locks. A lock is a pylock.toml (PEP 751) that lists a generation's exact files,
// so that another machine can build the same generation.
#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::store {

inline constexpr size_t kLargestLock = size_t{4} << 20U;

// Returns the generation's lock. What only mlstack needs is under [tool.mlstack].
std::string Lockfile(const v1::Generation& generation);

// Returns a generation with only the lock's recipe and packages. Its Python has no path, and
// `glibc` is the oldest version that the packages work with.
StatusOr<v1::Generation> ParseLockfile(string_view text);

// Whether the name, version and URL are safe to use. Names and versions become paths, and may come
// from an index or a caller.
bool IsWellFormed(const v1::Package& package);

}  // namespace mlstack::store
