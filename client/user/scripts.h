#pragma once

#include <map>

#include "common/base/text.h"

namespace mlstack {

// The text of every .py and .css file under client/, by its path from there.
const std::map<string_view, string_view>& ClientScripts();

// Runs one as the caller, with `input` on its standard input. It tells the user of its own
// failures, and this gives its exit status.
StatusOr<int> RunScript(const std::string& python, string_view script, string_view input);

}  // namespace mlstack
