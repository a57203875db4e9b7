// Implements `mlstack.exe service`, which controls mlstackd in the distro.
#pragma once

#include "client/windows/text.h"

namespace mlstack::windows {

// Takes the words after `service`, and returns the exit status.
int RunService(const Words& words);

}  // namespace mlstack::windows
