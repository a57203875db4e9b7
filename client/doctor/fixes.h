// Makes and undoes the changes of `doctor --fix`. Each batch is written to the undo log, a folder
// of JSON files, before it is applied.
#pragma once

#include <string>

#include "common/base/text.h"
#include "mlstack/v1/diagnosis.pb.h"

namespace mlstack {

// Returns the folder of the caller's undo log.
StatusOr<std::string> UndoLogFolder();

std::string FixText(const v1::FileFix& fix);

Status ApplyFixes(const v1::FileFixes& batch, const std::string& folder);

// Fails with kNotFound if the log is empty.
StatusOr<v1::FileFixes> LastFixes(const std::string& folder);
// Undoes the last batch. Whatever the user has edited since then stays.
Status UndoLastFixes(const std::string& folder);

}  // namespace mlstack
