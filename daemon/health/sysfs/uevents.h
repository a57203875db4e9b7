#pragma once

#include "common/base/unique_fd.h"

namespace mlstack::health {

// A socket for the kernel's notices of devices that come, go or change. It is closed where the
// kernel gives none.
UniqueFd OpenUevents();

// Takes the waiting notices, and says whether any may concern a GPU.
bool TakeUevents(int socket);

}  // namespace mlstack::health
