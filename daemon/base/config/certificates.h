// Finds the distro's CA store. A release brings its own OpenSSL, whose built-in paths are Debian's.
#pragma once

#include <optional>
#include <string>

#include "common/base/text.h"

namespace mlstack::base {

// Returns the real path of the file with all the CAs that the distro trusts.
std::optional<std::string> SystemCertificateFile();

// Returns the real paths of that file and of the folder with one file for each CA. On SUSE they are
// in /var, which a worker sees only if it is given them.
Strings SystemCertificatePaths();

}  // namespace mlstack::base
