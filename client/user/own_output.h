#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/status.h"

// A file that the user names for mlstack's output is replaced only if mlstack wrote it.

namespace mlstack {

enum class Output : uint8_t { kExport, kHtmlReport, kDoctorReport };

// Fails if writing would lose what mlstack did not write. An empty file, a device and a pipe have
// nothing to lose.
Status CheckReplaceable(const std::string& path, Output kind, bool force);

// Checks that, and writes as the owner of the place. A link is written through.
Status WriteOutput(const std::string& path, Output kind, bool force, string_view text, mode_t mode);

}  // namespace mlstack
