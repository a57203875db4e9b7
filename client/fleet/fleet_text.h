// Renders the answers of several hosts as text.
#pragma once

#include "client/fleet/fleet.h"
#include "mlstack/v1/fleet.pb.h"

namespace mlstack::fleet {

// Returns a summary line, one table for all hosts, and the versions that differ between hosts.
std::string FleetText(const v1::FleetReport& fleet, const Query& query);

}  // namespace mlstack::fleet
