// Decides which package indexes may serve which project, so that a package of the same name on
// another index cannot stand in for a ROCm build.
#pragma once

#include <string>

#include "common/base/text.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::tasks {

// The public URLs of the indexes that may serve `name`, in the order to ask them. An owned name has
// only the channel's.
Strings IndexesFor(const worker::Routing& routing, const std::string& name);

// A few names, other than `except`, of installed packages that came from this index.
Strings InstalledFrom(const worker::Routing& routing, const std::string& index,
                      const std::string& except);
// A few names that the index should have because its channel owns them.
Strings OwnedBy(const worker::Routing& routing, const std::string& index);

}  // namespace mlstack::tasks
