#pragma once

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::health {

// Reads the text of an os-release file.
v1::Distro ParseDistro(string_view os_release, const Catalog& catalog);

}  // namespace mlstack::health
