// Upgrades mlstack itself. The daemon finds and downloads the release. switch.py then installs it,
// in a systemd unit of its own, since it has to stop the daemon.
#pragma once

#include "daemon/base/config/config.h"
#include "daemon/health/sysfs/scanner.h"
#include "daemon/jobs/job.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack::change {

// Both put the newest release into the job's result. StartUpgrade also begins the switch to it.
Status FindUpgrade(const Config& config, health::Scanner& scanner, jobs::Workers& workers,
                   jobs::Job& job);
Status StartUpgrade(const Config& config, health::Scanner& scanner, jobs::Workers& workers,
                    const v1::StartUpgradeRequest& request, jobs::Job& job);

// Returns the state of the last upgrade that was started.
StatusOr<v1::Upgrade> LastUpgrade(const std::string& state_dir);
// Fails during a switch, since a change made then would be lost if the switch is undone.
Status CheckNotUpgrading(const std::string& state_dir);

}  // namespace mlstack::change
