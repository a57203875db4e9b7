#pragma once

#include <string>

#include "mlstack/v1/trial.pb.h"

namespace mlstack {

// It passed, or does not apply.
bool IsSound(const v1::Trial& trial);
// It could not begin, and so says nothing of the card.
bool IsUntried(const v1::Trial& trial);

// "wrong result".
std::string OutcomeText(v1::ProbeOutcome outcome);
// "0000:03:00.0, partition 2", or "CPU".
std::string PlaceText(const v1::Device& device);
// With three significant digits, and never an exponent.
std::string FigureText(double value);
// "gemm-fp32 on 0000:03:00.0: wrong result: ...".
std::string TrialSummary(const v1::Trial& trial);

}  // namespace mlstack
