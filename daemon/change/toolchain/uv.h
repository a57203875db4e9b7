#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/service/wiring.h"

namespace mlstack {

// The configured uv, else the system's, else the catalog's pinned one, installed with pip.
StatusOr<std::string> FindUv(Context& context, const Catalog& catalog,
                             const std::vector<v1::Python>& pythons, Job& job);

// The index for names that no channel owns: the configured one, else the one that this machine's
// pip or uv would use.
StatusOr<std::string> FindPypiIndex(Context& context, const std::string& uv,
                                    const v1::Python& python, Job& job);

// The same, but absent where it would take asking uv.
std::optional<std::string> ConfiguredIndex(const Context& context);

// The index-url in the text of a pip.conf.
std::optional<std::string> IndexInPipConfig(const std::string& text);

}  // namespace mlstack
