#pragma once

#include "daemon/service/wiring.h"
#include "mlstack/v1/probe.pb.h"

namespace mlstack {

StatusOr<v1::BenchmarkList> Answer(Context& context, const v1::ListBenchmarksRequest& request);
StatusOr<v1::Comparison> Answer(Context& context, const v1::CompareRequest& request);
StatusOr<v1::Results> Answer(Context& context, const v1::GetResultsRequest& request);

}  // namespace mlstack
