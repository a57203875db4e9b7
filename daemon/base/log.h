// The daemon's log, which goes to standard error.
#pragma once

#include "common/base/status.h"

namespace mlstack::base {

// The values are syslog's.
enum class Level : uint8_t { kError = 3, kWarning = 4, kInfo = 6 };

// If standard error is systemd's journal, each line is prefixed with its syslog level.
void Log(Level level, string_view text);

// Logs an error as a warning. Use it for a failure that must not stop the work.
void LogIfFailed(const Status& status);

}  // namespace mlstack::base
