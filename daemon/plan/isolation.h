// Restricts and checks dependency resolution, so that a ROCm stack gets no CUDA builds or
// placeholder packages and keeps its PyTorch.
#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::plan {

// Returns which index may serve each package. The caller sets `pypi_index` and the page cache.
worker::Routing RoutingFor(const Catalog& catalog, const catalog::Channel& channel);

// Returns the requirements to resolve and the versions that the resolver may see. The caller sets
// the paths.
worker::ResolveTask ResolveTaskFor(const Catalog& catalog, const v1::Generation& previous,
                                   const v1::Recipe& recipe, bool wsl);

// Refuses a resolution that failed, holds CUDA packages or holds two Tritons, and names the chain
// of requirements that led there.
Status JudgeResolution(const Catalog& catalog, const v1::Recipe& recipe,
                       const worker::ResolveTask& task, const worker::Resolution& resolution);

}  // namespace mlstack::plan
