// Parses TOML with toml++, within limits that keep a hostile file from exhausting the stack or the
// CPU.
#pragma once

#include <google/protobuf/message.h>
#include <toml++/toml.h>

#include "common/base/status.h"

namespace mlstack::base {

// The limit on nested arrays and inline tables, and on the parts of one dotted key.
inline constexpr size_t kDeepestToml = 32;
// The limit on dots in a file. toml++ searches the tables that dotted keys create one by one, so
// many of them make it slow.
inline constexpr size_t kMostTomlDots = 100'000;

// Use this instead of toml::parse, which recurses for each level and does not limit a key's parts.
// An error's message begins with the line number, as in "12: ...".
StatusOr<toml::table> ParseToml(string_view text);

// Merges a parsed table into `message` as MergeToml does, but skips the keys that the message
// lacks. Returns false if a value has the wrong type.
bool ReadKnownKeys(const toml::table& table, google::protobuf::Message& message);

}  // namespace mlstack::base
