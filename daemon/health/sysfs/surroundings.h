#pragma once

#include "daemon/health/sysfs/inventory.h"

namespace mlstack::health {

// What a stack depends on and does not hold: the kernel, the driver, the GPUs and their firmware,
// and the Python. No card wakes.
google::protobuf::RepeatedPtrField<v1::NamedVersion> Surroundings(const Inventory& inventory,
                                                                  const std::string& python);

}  // namespace mlstack::health
