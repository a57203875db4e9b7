#pragma once

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

// Turns wheels into store entries: unpacked, byte-compiled, with their scripts and a RECORD of
// what was really written. It runs no code from them, and makes no link.
Status RunUnpack(const worker::UnpackTask& task);

}  // namespace mlstack::tasks
