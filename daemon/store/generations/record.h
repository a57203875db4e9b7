// A generation's own files never change, so what changes later, such as the results of `verify`, is
// kept in a record beside it. The record's seal shows whether the files have been modified.
#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/internal/stored.pb.h"

namespace mlstack::store {

inline constexpr uint32_t kRecordFormat = 1;

// Copies the check results, and what the user requested explicitly, into the record.
void FillRecord(const v1::Generation& generation, stored::GenerationRecord& record);
void ApplyRecord(const stored::GenerationRecord& record, v1::Generation& generation);
// For a record that cannot be read: no check counts as passed, and every component as requested.
void AssumeRecordLost(string_view why, v1::Generation& generation);
// Turns each pass into "unverified".
void WithdrawPasses(string_view why, v1::Generation& generation);

// Returns a fingerprint of the files' names, sizes and times, without reading their contents.
// Leaves out the bytecode that root's Python may add.
StatusOr<stored::Seal> SealOf(const std::string& folder);
bool IsBroken(const stored::Seal& sealed, const stored::Seal& now);
// Returns the modification time in nanoseconds since 1970, or 0 on error.
int64_t ModifiedAt(const std::string& path);

}  // namespace mlstack::store
