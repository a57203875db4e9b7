// Renders plans, generations and the results of checks as text.
#pragma once

#include <string>

#include "mlstack/v1/job.pb.h"

namespace mlstack {

// The plan's choices with their reasons, and its changes. The notices are left out.
std::string PlanText(const v1::Plan& plan);
std::string PlanText(const v1::SystemPlan& plan);
std::string SizesText(const v1::Plan& plan);
std::string ActiveText(const v1::Generation& active);

// "pass: detail", on one line.
std::string CheckText(const v1::CheckResult& check);

// "latest (ROCm 10.2.0)".
std::string ChannelText(const v1::Recipe& recipe);

// "pytorch, wandb", or "nothing".
std::string ComponentsText(const v1::Recipe& recipe);

}  // namespace mlstack
