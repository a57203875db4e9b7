// Works out what a plan changes, how much it downloads and stores, and the digest that identifies
// it.
#pragma once

#include "common/base/status.h"
#include "mlstack/v1/job.pb.h"

namespace mlstack::plan {

// Returns the changes, sorted by package name. Another file or build of the same version counts as
// a change.
std::vector<v1::PackageChange> ChangesBetween(
    const google::protobuf::RepeatedPtrField<v1::Package>& before,
    const google::protobuf::RepeatedPtrField<v1::Package>& after);

// Completes a plan that has its recipe and packages: the changes, the sizes and the digest.
void Summarize(const v1::Generation& previous, uint64_t free_bytes, v1::Plan& plan);

// Refuses a plan whose downloads and unpacked files do not fit on the disk together.
// `downloaded_bytes` of the downloads are there already.
Status CheckSpace(const v1::Plan& plan, uint64_t downloaded_bytes, string_view state_dir);

// Whether a generation built from `next` would be the same as one built from `previous`.
bool SameRecipe(const v1::Recipe& previous, const v1::Recipe& next);

// "name 1.0 was yanked from its index: the reason".
std::string YankedText(const v1::Package& package);

}  // namespace mlstack::plan
