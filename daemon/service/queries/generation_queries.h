#pragma once

#include "daemon/service/wiring.h"
#include "mlstack/v1/upkeep.pb.h"

namespace mlstack {

// The upkeep calls that need no job.

StatusOr<v1::Pins> Answer(Context& context, const v1::PinRequest& request);
StatusOr<v1::Difference> Answer(Context& context, const v1::DiffRequest& request);
StatusOr<v1::Exported> Answer(Context& context, const v1::ExportRequest& request);
StatusOr<v1::JobList> Answer(Context& context, const v1::ListJobsRequest& request);
StatusOr<v1::Leases> ChangeLeases(Context& context, const v1::LeaseRequest& request, uid_t caller);

}  // namespace mlstack
