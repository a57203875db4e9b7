#pragma once

#include "client/adopt/survey.h"
#include "mlstack/v1/adoption.pb.h"
#include "mlstack/v1/rules.pb.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack {

// The components and the channel that come nearest to what was found, and what they leave out.
v1::Adoption Equivalent(const Survey& survey, const v1::ComponentList& catalog,
                        const v1::Rules& rules);

}  // namespace mlstack
