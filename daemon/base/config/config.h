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

// Without `file` it reads the default one, which need not exist.
StatusOr<Config> LoadConfig(const std::optional<std::string>& file);

// The proxy, CA and mirror settings for workers that have a network: those of `inherited`,
// with the configuration's on top.
Variables NetworkVariables(const Config& config, const Variables& inherited);

// The files and folders that those settings name, which such a worker must be able to read.
Strings CertificatePaths(const Variables& network);

}  // namespace mlstack::base
