#pragma once

#include <string>

#include "client/shell/shell_code.h"

namespace mlstack {

// Code for a shell's start-up that enters a stack. It may run any number of times, and leaves alone
// a GPU setting of the user's own. `changes` were made for an empty environment.
std::string StartUpCode(const v1::Environment& changes, Shell shell);

// `text` with `code` as mlstack's block, in the place of an earlier one. Empty code removes the
// block. All other lines stay as they are.
StatusOr<std::string> WithBlock(string_view text, string_view code);

// Does that to a file, and says whether it changed.
StatusOr<bool> WriteBlock(const std::string& path, string_view code);

}  // namespace mlstack
