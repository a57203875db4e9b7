// Finds and disables the harmful lines that another installer left in a user's environment files.
#pragma once

#include "common/base/text.h"
#include "mlstack/v1/adoption.pb.h"
#include "mlstack/v1/rules.pb.h"

namespace mlstack {

// Adds the lines of these files that set a retired variable. A line that also does something else
// only gets a notice.
void FindRetirements(const Strings& files, const v1::Rules& rules, v1::Adoption& adoption);

// Copies each file, and then disables its lines as `doctor --fix` does, so that `--undo` works too.
Status Retire(v1::Adoption& adoption);

}  // namespace mlstack
