#pragma once

#include "daemon/service/wiring.h"

namespace mlstack {

// `viewer` is the user whose processes may be shown in detail. Absent, everyone's may.
v1::Machine DescribeMachine(Context& context, const v1::GetMachineRequest& request,
                            std::optional<uid_t> viewer);
StatusOr<v1::Health> Answer(Context& context, const v1::GetHealthRequest& request);
StatusOr<v1::Metrics> Answer(Context& context, const v1::GetMetricsRequest& request);

v1::Host DescribeHost(Context& context);

}  // namespace mlstack
