// Maintains mlstack's block in a user's shell start-up files, for `mlstack env --write`.
#pragma once

#include <string>

#include "client/shell/shell_code.h"

namespace mlstack {

// Returns start-up code that enters a stack. The code may run any number of times, and keeps the
// user's own GPU settings. `changes` must have been computed for an empty environment.
std::string StartUpCode(const v1::Environment& changes, Shell shell);

// Returns `text` with `code` as mlstack's block, in place of any earlier block. Empty code removes
// the block. All other lines stay.
StatusOr<std::string> WithBlock(string_view text, string_view code);

// Applies WithBlock to a file, and returns whether the file changed.
StatusOr<bool> WriteBlock(const std::string& path, string_view code);

}  // namespace mlstack
