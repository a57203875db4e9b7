// Reads the signed list of mlstack's own releases, and chooses the one to upgrade to.
#pragma once

#include <string>

#include "common/base/status.h"
#include "mlstack/internal/release.pb.h"
#include "mlstack/v1/job.pb.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::catalog {

// `text` is TOML, with or without its signed header.
StatusOr<release::List> ParseReleaseList(string_view text, const std::string& file);

// Returns a platform's name in the list, such as "debian-12-x86_64".
std::string PlatformOf(const v1::Distro& distro, const std::string& arch);

// Chooses the newest release above `current` that has a file for this platform. Pre-releases count
// only if `current` is one. The file's URL may be relative to the list's.
v1::Upgrade ChooseUpgrade(const release::List& list, const std::string& current,
                          const std::string& platform, bool as_deb);

}  // namespace mlstack::catalog
