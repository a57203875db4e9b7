// Builds the telemetry payload, an anonymous summary of the machine and of one stability run.
#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/telemetry.pb.h"
#include "mlstack/v1/machine.pb.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

struct HostSize {
  uint32_t cpu_cores = 0;
  uint32_t ram_gb = 0;
};

// No text from the machine or the site's catalog gets into the payload: each name comes from the
// `builtin` catalog, or is left out. `run` may be empty.
telemetry::Payload PayloadOf(const Catalog& builtin, const v1::Machine& machine, HostSize size,
                             const v1::Run& run);

}  // namespace mlstack::probes
