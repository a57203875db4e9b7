// Reads what `mlstack export` wrote, a lock or a bundle, in pieces that can be sent to the daemon.
#pragma once

#include <functional>
#include <string>

#include "common/base/status.h"

namespace mlstack {

// Takes the next piece of a file. An empty file is one empty piece.
using TakePiece = std::function<Status(const std::string& name, bool first, string_view data)>;

enum class Parts : uint8_t { kManifest, kWheels };

// Passes a lock, or the chosen parts of a bundle, to `take`. It always reads the whole bundle, and
// refuses one that is cut short or holds an unexpected file. It writes no file.
Status ReadImport(const std::string& path, Parts parts, const TakePiece& take);

}  // namespace mlstack
