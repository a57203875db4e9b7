#pragma once

#include "daemon/base/config/toml_reader.h"
#include "mlstack/internal/config.pb.h"

namespace mlstack::base {

HealthConfig DefaultHealthConfig();

// Checks the values, and brings addresses and names into their one spelling.
Status NormalizeHealthConfig(HealthConfig& health, const Origins& origins);

}  // namespace mlstack::base
