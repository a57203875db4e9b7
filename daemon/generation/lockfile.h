#pragma once

#include <string>

#include "mlstack/v1/generation.pb.h"

namespace mlstack {

// The generation's packages as a pylock.toml (PEP 751), which uv and pip can install from.
std::string Lockfile(const v1::Generation& generation);

}  // namespace mlstack
