// Parses the command line into a command with its options filled in. Only parser.cc includes CLI11,
// whose headers are slow to compile.
#pragma once

#include "client/cli/command.h"

namespace mlstack::cli {

// Sets `command` even when its options are wrong, so that the caller can tell whether --json was
// given. After success, a null `command` means that nothing is left to do, as after --help.
Status Parse(Strings words, std::unique_ptr<Command>& command);

}  // namespace mlstack::cli
