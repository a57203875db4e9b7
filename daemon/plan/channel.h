#pragma once

#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/job.pb.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::plan {

// As a target, it makes a stack follow the hardware again.
inline constexpr char kAutomaticTarget[] = "auto";

struct ChannelRequest {
  // Empty: the stack's own, or the best for the GPUs.
  std::string channel;
  Strings targets;
};

// Picks the channel and what to do with each GPU, and writes both into `plan` with the reasons.
// `previous` is the active generation's recipe, or null.
Status ChooseChannel(const Catalog& catalog, const v1::Machine& machine,
                     const ChannelRequest& request, const v1::Recipe* previous, v1::Plan& plan);

// Ranked channels first.
Strings ChannelsInOrder(const Catalog& catalog);

}  // namespace mlstack::plan
