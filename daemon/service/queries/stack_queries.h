#pragma once

#include "daemon/service/wiring.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

// The answers to the RPCs that only read. None of them waits for a job.

StatusOr<v1::DaemonStatus> Answer(Context& context, const v1::GetStatusRequest& request);
StatusOr<v1::ComponentList> Answer(Context& context, const v1::ListComponentsRequest& request);
StatusOr<v1::Component> Answer(Context& context, const v1::GetComponentRequest& request);
StatusOr<v1::Route> Answer(Context& context, const v1::RouteRequest& request);
StatusOr<v1::History> Answer(Context& context, const v1::GetHistoryRequest& request);
StatusOr<v1::Launch> Answer(Context& context, const v1::GetLaunchRequest& request);

}  // namespace mlstack
