#pragma once

#include "common/base/status.h"

namespace mlstack::base {

// The values are syslog's.
enum class Level : uint8_t { kError = 3, kWarning = 4, kInfo = 6 };

// Writes to standard error, with the level marked if that is the journal.
void Log(Level level, string_view text);

// For a failure that must not stop the work at hand.
void LogIfFailed(const Status& status);

}  // namespace mlstack::base
