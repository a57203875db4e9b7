#pragma once

#include <string>
#include <vector>

#include "common/base/text.h"
#include "daemon/base/worker_events.h"

namespace mlstack {

struct Pin {
  std::string name;
  std::string version;
  Strings required_by;
};

// Reads what `uv pip compile --annotation-style line` wrote.
StatusOr<std::vector<Pin>> ParseUvOutput(string_view text);

// Has uv resolve the requirements, and reports the packages with their files and sizes.
// Requirements with no solution are a result, not an error. It works in the current folder.
Status RunResolve(const worker::ResolveTask& task, const Emit& emit);

}  // namespace mlstack
