#pragma once

#include <optional>
#include <string>

#include "common/status.h"

namespace mlstack {

bool IsWebUrl(const std::string& url);

// Resolves a link on the page at `base`, and drops its fragment and credentials. Absent unless
// the result is http or https.
std::optional<std::string> ResolveLink(const std::string& base, const std::string& link);

// The form that may be shown, logged and stored.
std::string WithoutCredentials(const std::string& url);
// "user:password", decoded, or "".
std::string CredentialsOf(const std::string& url);
// "https://host:443".
std::string OriginOf(const std::string& url);
// The last part of the path, decoded.
std::string FileNameOf(const std::string& url);

}  // namespace mlstack
