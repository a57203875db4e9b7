// Interprets the trials of a run (a trial is one test on one device): applies the minimum speeds,
// suggests a next step, and gives the run's status.
#pragma once

#include "common/base/status.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/v1/trial.pb.h"

namespace mlstack::probes {

// Turns a copy that passed into TOO_SLOW if even its best sample is under the floor.
void ApplyFloors(const ProbeConfig& config, v1::Trial& trial);

// Returns the advice for a probe that did not pass.
std::string NextStepAfter(v1::ProbeOutcome outcome);
inline constexpr char kAfterPeerCopy[] =
    "the cards work by themselves, so suspect the board: see IOMMU in `mlstack doctor`, and ACS in "
    "its firmware";

// Returns a failure if a trial failed, else NOT_FOUND if one could not be tried or none ran, else
// OK.
Status StatusOfRun(const v1::Run& run);

}  // namespace mlstack::probes
