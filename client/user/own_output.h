// Writes an output file that the user named, and replaces an existing file only if mlstack wrote
// it.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/status.h"

namespace mlstack {

enum class Output : uint8_t { kExport, kHtmlReport, kDoctorReport };

// Fails if writing would lose what mlstack did not write. An empty file, a device and a pipe have
// nothing to lose.
Status CheckReplaceable(const std::string& path, Output kind, bool force);

// Calls CheckReplaceable, and then writes as the owner of the path. A link is followed.
Status WriteOutput(const std::string& path, Output kind, bool force, string_view text, mode_t mode);

}  // namespace mlstack
