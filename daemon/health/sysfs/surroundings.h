// Lists the versions of what a stack depends on but does not contain: the kernel, the driver, the
// GPUs and their firmware, and Python. No card wakes.
#pragma once

#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

google::protobuf::RepeatedPtrField<v1::NamedVersion> Surroundings(const Inventory& inventory,
                                                                  const std::string& python);

}  // namespace mlstack::health
