#pragma once

#include <optional>
#include <string>

#include "common/base/text.h"

namespace mlstack::fleet {

inline constexpr size_t kMostHosts = 4096;
inline constexpr size_t kLargestHostsFile = size_t{1} << 20U;

// Adds the hosts that `text` lists, each once. They are parted by commas or white space, "#"
// begins a comment, and "gpu[01-03,07]" is four hosts. `source` names the text in errors, which
// give the line if it has several.
Status AddHosts(string_view text, const std::string& source, Strings& hosts);

// ssh's arguments for "[user@]host[:port]".
Strings SshDestination(const std::string& host);

}  // namespace mlstack::fleet
