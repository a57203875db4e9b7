// Makes the files that an untrusted worker wrote safe for the daemon to keep.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/status.h"

namespace mlstack::store {

enum class Links : uint8_t { kRefuse, kKeepInside };

// Takes over the folder `name` that a dead worker left in `scratch`, and moves it to `destination`.
// Everything in it becomes the daemon's and read-only, without set-id bits. No link is followed.
// Anything but files and folders is refused, and so is a file that also has a name elsewhere.
// Returns the disk space that it takes.
StatusOr<uint64_t> TakeOver(const std::string& scratch, const std::string& name,
                            const std::string& destination, Links links);

}  // namespace mlstack::store
