// The list of packages that a plan or a generation holds.
#pragma once

#include "mlstack/v1/generation.pb.h"

namespace mlstack::base {

using Packages = google::protobuf::RepeatedPtrField<v1::Package>;

}  // namespace mlstack::base
