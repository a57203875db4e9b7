#pragma once

#include <string>

#include "mlstack/v1/job.pb.h"

namespace mlstack {

// The plan's choices with their reasons, its changes and its sizes. The notices are left out.
std::string PlanText(const v1::Plan& plan);

// "pass: detail", on one line.
std::string CheckText(const v1::CheckResult& check);

// "latest (ROCm 10.2.0)".
std::string ChannelText(const v1::Recipe& recipe);

// "pytorch, wandb", or "nothing".
std::string ComponentsText(const v1::Recipe& recipe);

}  // namespace mlstack
