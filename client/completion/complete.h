// Answers the shells' requests for tab completion.
#pragma once

#include "common/base/text.h"

namespace mlstack::cli {

// Prints each completion of the last word, with a tab and its meaning. Returns 1 if the shell
// should complete a file name instead.
int Complete(const Strings& words);

}  // namespace mlstack::cli
