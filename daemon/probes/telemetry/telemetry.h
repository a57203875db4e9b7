#pragma once

#include "daemon/service/wiring.h"
#include "mlstack/v1/probe.pb.h"

namespace mlstack {

StatusOr<v1::Telemetry> Answer(Context& context, const v1::GetTelemetryRequest& request);
StatusOr<v1::Telemetry> Answer(Context& context, const v1::SetTelemetryRequest& request);

// Keeps the payload of a stability run, and sends it if telemetry is on. A failure is only a
// notice.
void ShareStabilityRun(Context& context, const v1::Run& run, Job& job);

}  // namespace mlstack
