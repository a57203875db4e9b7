// Loads the daemon's configuration file, mlstackd.toml, and derives network settings from it.
#pragma once

#include <optional>
#include <string>

#include "common/base/locations.h"
#include "common/base/process.h"
#include "mlstack/internal/config.pb.h"

namespace mlstack::base {

inline constexpr char kDefaultWorkerUser[] = "mlstack-worker";

// Fills in the defaults and checks the values. Relative paths start at the file's folder.
StatusOr<Config> ParseConfig(string_view text, const std::string& file, const Locations& defaults);

// Reads `file`, or the default file if none is given. The default file need not exist.
StatusOr<Config> LoadConfig(const std::optional<std::string>& file);

// Returns the proxy, CA and mirror variables for workers (sandboxed child processes) that use the
// network. The configuration's settings override those in `inherited`.
Variables NetworkVariables(const Config& config, const Variables& inherited);

// Returns the certificate files and folders that `network` names. A worker must be able to read
// them.
Strings CertificatePaths(const Variables& network);

}  // namespace mlstack::base
