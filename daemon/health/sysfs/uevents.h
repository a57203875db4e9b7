// Listens for uevents, the kernel's notices that a device was added, removed or changed.
#pragma once

#include "common/base/unique_fd.h"

namespace mlstack::health {

// Returns a netlink socket for uevents, or a closed descriptor if the kernel refuses one.
UniqueFd OpenUevents();

// Takes the waiting notices, and says whether any may concern a GPU.
bool TakeUevents(int socket);

}  // namespace mlstack::health
