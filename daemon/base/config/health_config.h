// The defaults and limits of the [health] table in the daemon's configuration.
#pragma once

#include "daemon/base/config/toml_reader.h"
#include "mlstack/internal/config.pb.h"

namespace mlstack::base {

HealthConfig DefaultHealthConfig();

// Checks the values, and normalizes PCI addresses and check ids.
Status NormalizeHealthConfig(HealthConfig& health, const Origins& origins);

}  // namespace mlstack::base
