// Identifies the Linux distribution from the text of its os-release file.
#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::health {

v1::Distro ParseDistro(string_view os_release, const Catalog& catalog);

}  // namespace mlstack::health
