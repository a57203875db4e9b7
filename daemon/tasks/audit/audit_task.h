// The worker task that finds damage in a generation. It compares the files, and their copies in the
// store, with the hashes taken when they were unpacked.
#pragma once

#include <optional>
#include <string>

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

struct RecordRow {
  // Relative to site-packages.
  std::string path;
  // SHA-256 in URL-safe base64, or "".
  std::string digest;
};
// Parses a line of a RECORD file that the store wrote.
std::optional<RecordRow> ParseRecordRow(string_view line);

Status RunAudit(const worker::AuditTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
