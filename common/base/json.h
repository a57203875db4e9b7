#pragma once

#include <google/protobuf/generated_enum_reflection.h>
#include <google/protobuf/message.h>
#include <nlohmann/json_fwd.hpp>

#include <string>

#include "common/base/status.h"

namespace mlstack {

// The JSON of --json. It departs from Protocol Buffers' own mapping where scripts would trip:
// 64-bit integers are numbers, enums are lower-case words, and empty lists are shown. A field
// that is declared optional is absent when it is unknown. A message whose only field is `items`
// is shown as that list, which is how a list can be absent.
std::string ToJson(const google::protobuf::Message& message);
// The same without line breaks, for a stream of messages.
std::string ToJsonLine(const google::protobuf::Message& message);

// The same as a value, for a larger document.
nlohmann::ordered_json JsonValue(const google::protobuf::Message& message);

// OUTCOME_PASS is "pass".
std::string EnumWord(const google::protobuf::EnumValueDescriptor& value);
template <typename Enum>
std::string Word(Enum value) {
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  return known != nullptr ? EnumWord(*known) : "unknown";
}

}  // namespace mlstack
