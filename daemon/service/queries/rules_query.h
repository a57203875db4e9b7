#pragma once

#include "daemon/service/wiring.h"
#include "mlstack/v1/rules.pb.h"

namespace mlstack {

StatusOr<v1::Rules> Answer(Context& context, const v1::GetRulesRequest& request);

}  // namespace mlstack
