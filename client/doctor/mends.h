#pragma once

#include <string>

#include "common/base/text.h"
#include "mlstack/v1/diagnosis.pb.h"

// The changes of `doctor --fix`. Each batch is noted in `journal`, a folder, before it is made.

namespace mlstack {

// The caller's own.
StatusOr<std::string> JournalFolder();

std::string MendText(const v1::FileFix& mend);

Status ApplyMends(const v1::FileFixes& batch, const std::string& journal);

// NOT_FOUND if there is none.
StatusOr<v1::FileFixes> LastMends(const std::string& journal);
// Takes back the last batch, and only its own changes: what the user has edited since stays.
Status UndoLastMends(const std::string& journal);

}  // namespace mlstack
