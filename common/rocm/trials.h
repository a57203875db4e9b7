// Classifies and describes trials. A trial is one run of one GPU test or benchmark on one device.
#pragma once

#include <string>

#include "mlstack/v1/trial.pb.h"

namespace mlstack {

// Whether the trial passed, or was skipped because it does not apply.
bool IsSound(const v1::Trial& trial);
// Whether the trial could not begin, in which case it says nothing about the GPU.
bool IsUntried(const v1::Trial& trial);

// "wrong result".
std::string OutcomeText(v1::ProbeOutcome outcome);
// "0000:03:00.0, partition 2", or "CPU".
std::string PlaceText(const v1::Device& device);
// Formats the value with three significant digits, and never with an exponent.
std::string FigureText(double value);
// "gemm-fp32 on 0000:03:00.0: wrong result: ...".
std::string TrialSummary(const v1::Trial& trial);

}  // namespace mlstack
