#pragma once

#include <optional>
#include <string>

#include "daemon/base/worker_events.h"

namespace mlstack::tasks {

struct RecordRow {
  // From site-packages.
  std::string path;
  // SHA-256 in URL-safe base64, or "".
  std::string digest;
};
// A line of a RECORD that the store wrote.
std::optional<RecordRow> ParseRecordRow(string_view line);

// Compares a generation's files, and their copies in the store, with the hashes that were taken
// when they were unpacked.
Status RunAudit(const worker::AuditTask& task, const base::Emit& emit);

}  // namespace mlstack::tasks
