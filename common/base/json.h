// Prints Protocol Buffers messages as the JSON that `--json` shows.
#pragma once

#include <google/protobuf/generated_enum_reflection.h>
#include <google/protobuf/message.h>
#include <nlohmann/json_fwd.hpp>

#include <string>

#include "common/base/status.h"

namespace mlstack {

// Returns indented JSON. It departs from Protocol Buffers' own mapping to suit scripts: 64-bit
// integers are numbers, enums are lower-case words, and empty lists are shown. An optional field is
// left out if it is not set. A message whose only field is `items` is shown as that list, so that a
// list can be optional too.
std::string ToJson(const google::protobuf::Message& message);
// Like ToJson, but on one line, for a stream of messages.
std::string ToJsonLine(const google::protobuf::Message& message);

// Like ToJson, but returns a value to put in a larger document.
nlohmann::ordered_json JsonValue(const google::protobuf::Message& message);

// Returns the value's name in lower case without its prefix: "pass" for OUTCOME_PASS.
std::string EnumWord(const google::protobuf::EnumValueDescriptor& value);
template <typename Enum>
std::string Word(Enum value) {
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  return known != nullptr ? EnumWord(*known) : "unknown";
}

}  // namespace mlstack
