// Chooses the components and the channel that replace what `mlstack adopt` found.
#pragma once

#include "client/adopt/survey.h"
#include "mlstack/v1/adoption.pb.h"
#include "mlstack/v1/rules.pb.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

// Returns the nearest components and channel, and the packages that they do not cover.
v1::Adoption Equivalent(const Survey& survey, const v1::ComponentList& catalog,
                        const v1::Rules& rules);

}  // namespace mlstack
