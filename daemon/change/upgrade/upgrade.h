#pragma once

#include "daemon/service/wiring.h"
#include "mlstack/v1/upkeep.pb.h"

// Of mlstack itself. The switch is switch.py's work, in a unit of its own, since it stops the
// daemon.

namespace mlstack {

// What changed during a switch would be lost if that goes back.
Status CheckNotUpgrading(Context& context);

Status FindUpgrade(Context& context, const v1::FindUpgradeRequest& request, Job& job);
Status StartUpgrade(Context& context, const v1::StartUpgradeRequest& request, Job& job);
// The last one that was started.
StatusOr<v1::Upgrade> Answer(Context& context, const v1::GetUpgradeRequest& request);

}  // namespace mlstack
