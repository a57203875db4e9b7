#pragma once

#include <google/protobuf/message.h>
#include <toml++/toml.h>

#include "common/base/status.h"

namespace mlstack::base {

// Of arrays and inline tables within each other, and of the parts of one dotted key.
inline constexpr size_t kDeepestToml = 32;
// toml++ searches a list of the tables that dots make.
inline constexpr size_t kMostTomlDots = 100'000;

// The one way to parse TOML: toml++ recurses for each level, and does not limit a key's parts.
// An error's message begins with the line, as in "12: ...".
StatusOr<toml::table> ParseToml(string_view text);

// Merges a parsed table into `message` as MergeToml does, but skips the keys that the message
// lacks. Returns false if a value has the wrong type.
bool ReadKnownKeys(const toml::table& table, google::protobuf::Message& message);

}  // namespace mlstack::base
