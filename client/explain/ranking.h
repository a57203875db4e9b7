#pragma once

#include "client/doctor/notebook.h"
#include "client/explain/matcher.h"

namespace mlstack {

// The causes that fit the log, the likeliest first. `here` is what doctor found on this machine. It
// decides between causes with the same message, adds none, and is passed over if the log names
// only GPUs that this machine lacks. A log of an NVIDIA GPU gets no cause that is AMD's, and a
// cause that is only possible gets no drastic cure unless doctor has seen it here.
v1::Findings RankCauses(const v1::Rules& rules, const Matcher& log, const Notebook& here);

}  // namespace mlstack
