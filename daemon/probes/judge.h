#pragma once

#include "common/base/status.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Turns a copy that passed into TOO_SLOW if even its best sample is under the floor.
void ApplyFloors(const ProbeConfig& config, v1::Trial& trial);

// For a probe that did not pass.
std::string NextStepAfter(v1::ProbeOutcome outcome);
inline constexpr char kAfterPeerCopy[] =
    "the cards work by themselves, so suspect the board: see IOMMU in `mlstack doctor`, and ACS in "
    "its firmware";

// A failure if a trial failed, else NOT_FOUND if one could not be tried or none ran.
Status StatusOfRun(const v1::Run& run);

}  // namespace mlstack::probes
