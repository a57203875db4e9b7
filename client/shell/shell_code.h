// Writes changes to environment variables as code for a POSIX shell or fish.
#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

enum class Shell : uint8_t { kPosix, kFish };

// From a name or a path, such as "zsh" or "/usr/bin/fish".
std::optional<Shell> ShellNamed(string_view name);

// Code that makes these changes, followed by their reasons as comments.
std::string ShellCode(const v1::Environment& changes, Shell shell);

}  // namespace mlstack
