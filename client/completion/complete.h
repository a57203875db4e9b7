#pragma once

#include "common/base/text.h"

namespace mlstack::cli {

// Prints what the last of the words could become, each with a tab and its meaning. The exit status
// is 1 where a file name is wanted.
int Complete(const Strings& words);

}  // namespace mlstack::cli
