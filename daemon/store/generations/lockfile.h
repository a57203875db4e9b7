#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::store {

inline constexpr size_t kLargestLock = size_t{4} << 20U;

// The generation as a pylock.toml (PEP 751). What only mlstack needs is under [tool.mlstack].
std::string Lockfile(const v1::Generation& generation);

// The recipe and the packages of such a lock. The Python has no path, and its `glibc` is the
// oldest that the packages work with.
StatusOr<v1::Generation> ParseLockfile(string_view text);

// Names and versions become paths, and may come from an index or a caller.
bool IsWellFormed(const v1::Package& package);

}  // namespace mlstack::store
