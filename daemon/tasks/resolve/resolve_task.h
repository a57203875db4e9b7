// The worker task that resolves requirements into exact packages, by running uv against the
// Gateway.
#pragma once

#include <string>
#include <vector>

#include "common/base/text.h"
#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

struct ChosenVersion {
  std::string name;
  std::string version;
  Strings required_by;
};

// Reads what `uv pip compile --annotation-style line` wrote.
StatusOr<std::vector<ChosenVersion>> ParseUvOutput(string_view text);

// Has uv resolve the requirements, and reports the packages with their files and sizes.
// Requirements with no solution are a result, not an error. It works in the current folder.
Status RunResolve(const worker::ResolveTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
