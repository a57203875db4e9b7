#pragma once

#include "client/cli/command.h"

namespace mlstack::cli {

// If root gave a command whose whole work is in a user's folders, the process becomes that user.
// Commands that also need root's rights with the daemon use AsOwnerOf for their files instead.
Status BecomeOwner(const Command& command, const Invocation& invocation);

}  // namespace mlstack::cli
