#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/internal/stored.pb.h"

namespace mlstack::store {

// A generation's own files never change. What changes afterwards, such as the results of `verify`,
// is in a record beside it.

inline constexpr uint32_t kRecordFormat = 1;

// Copies those parts of the generation into the record.
void FillRecord(const v1::Generation& generation, stored::GenerationRecord& record);
void ApplyRecord(const stored::GenerationRecord& record, v1::Generation& generation);
// For a record that cannot be read: no check counts as passed, and every component as requested.
void AssumeRecordLost(string_view why, v1::Generation& generation);
// Turns each pass into "unverified".
void WithdrawPasses(string_view why, v1::Generation& generation);

// Reads the names, sizes and times of the files, and not their contents. It leaves out the bytecode
// that root's Python may add.
StatusOr<stored::Seal> SealOf(const std::string& folder);
bool IsBroken(const stored::Seal& sealed, const stored::Seal& now);
// In nanoseconds from 1970, or 0.
int64_t ModifiedAt(const std::string& path);

}  // namespace mlstack::store
