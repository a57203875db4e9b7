#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::plan {

// Keeps CUDA builds and placeholders out of a ROCm stack, and its PyTorch where it is.

// Which index may serve which name. `pypi_index` and the page cache are left for the caller.
worker::Routing RoutingFor(const Catalog& catalog, const catalog::Channel& channel);

// What to resolve and what the resolver may be offered. The paths are left for the caller.
worker::ResolveTask ResolveTaskFor(const Catalog& catalog, const v1::Generation& previous,
                                   const v1::Recipe& recipe, bool wsl);

// Refuses a resolution that failed, holds CUDA packages or holds two Tritons, and names the chain
// of requirements that led there.
Status JudgeResolution(const Catalog& catalog, const v1::Recipe& recipe,
                       const worker::ResolveTask& task, const worker::Resolution& resolution);

}  // namespace mlstack::plan
