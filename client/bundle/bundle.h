#pragma once

#include <functional>
#include <string>

#include "common/base/status.h"

namespace mlstack {

// Takes the next piece of a file. An empty file is one empty piece.
using TakePiece = std::function<Status(const std::string& name, bool first, string_view data)>;

enum class Parts : uint8_t { kManifest, kWheels };

// Passes on a lock, or those parts of a bundle. Either way it goes through the whole bundle, and
// refuses one that is cut short or holds anything but its own kinds of file. It writes no file.
Status ReadImport(const std::string& path, Parts parts, const TakePiece& take);

}  // namespace mlstack
