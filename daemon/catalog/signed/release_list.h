// Reads the signed list of mlstack's own releases, and chooses the one to upgrade to.
#pragma once

#include <string>

#include "common/base/status.h"
#include "common/base/text.h"
#include "mlstack/internal/release.pb.h"
#include "mlstack/v1/job.pb.h"
#include "mlstack/v1/machine.pb.h"

namespace mlstack::catalog {

// `text` is TOML, with or without its signed header.
StatusOr<release::List> ParseReleaseList(string_view text, const std::string& file);

// The kind of file that mlstack was installed from, and so is upgraded by.
enum class ReleaseKind : uint8_t { kArchive, kDeb, kRpm };

// Returns the kind's name in the list, such as "deb".
const char* NameOf(ReleaseKind kind);

// Returns this machine's names in the list, best first: "debian-12-x86_64", then "linux-x86_64".
Strings PlatformsOf(const v1::Distro& distro, const std::string& arch);

// Chooses the newest release above `current` that has a file for one of the platforms. Pre-releases
// count only if `current` is one. The file's URL may be relative to the list's.
v1::Upgrade ChooseUpgrade(const release::List& list, const std::string& current,
                          const Strings& platforms, ReleaseKind kind);

}  // namespace mlstack::catalog
