// Keeps a record of what a project's venv was made from, so that `sync` can tell at once that
// nothing has changed, and `run` that something has.
#pragma once

#include <optional>

#include "common/base/text.h"
#include "mlstack/internal/sync_steps.pb.h"

namespace mlstack::project {

// Returns an empty record if the venv has none that can be read. Fails for one of a newer format.
StatusOr<sync::ProjectRecord> ReadRecord(const std::string& venv);

// Completes the record with the venv's packages, and stores it there.
Status WriteRecord(const std::string& venv, sync::ProjectRecord record);

std::string Digest(string_view text);
// Records the contents of the files that were read, and of the others that could be chosen.
void RecordInputs(const std::string& folder, const Strings& read, sync::ProjectRecord& record);
bool InputsAreUnchanged(const std::string& folder, const sync::ProjectRecord& record);
bool ContentsAreUnchanged(const std::string& venv, const sync::ProjectRecord& record);

// Returns the nearest folder at or above `folder` whose .venv `sync` has made.
std::optional<std::string> FindProject(std::string folder);

// Returns the venv's site-packages, or "".
std::string SiteOf(const std::string& venv);

}  // namespace mlstack::project
