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

// No text of the machine's or the site's gets in: a name is looked up in the `builtin` catalog, and
// left out if that lacks it. `run` may be empty.
telemetry::Payload PayloadOf(const Catalog& builtin, const v1::Machine& machine, HostSize size,
                             const v1::Run& run);

}  // namespace mlstack::probes
