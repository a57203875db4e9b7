#include "common/base/json.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>

#include <cmath>

namespace mlstack {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

// Rounds to ten digits to hide floating-point noise. A whole number is printed without a fraction.
Json JsonNumber(double value) {
  return std::isfinite(value) ? Json::parse(absl::StrFormat("%.10g", value)) : Json();
}

// `index` is -1 for a field that is not repeated.
Json JsonItem(const Message& message, const FieldDescriptor* field, int index) {
  const auto& reflection = *message.GetReflection();
#define MLSTACK_FIELD(Type)                         \
  (index < 0 ? reflection.Get##Type(message, field) \
             : reflection.GetRepeated##Type(message, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return MLSTACK_FIELD(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return MLSTACK_FIELD(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return MLSTACK_FIELD(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return MLSTACK_FIELD(UInt64);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return JsonNumber(MLSTACK_FIELD(Float));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return JsonNumber(MLSTACK_FIELD(Double));
    case FieldDescriptor::CPPTYPE_BOOL:
      return MLSTACK_FIELD(Bool);
    case FieldDescriptor::CPPTYPE_ENUM: {
      // A newer daemon may send a value that this client does not know.
      const auto* known = field->enum_type()->FindValueByNumber(MLSTACK_FIELD(EnumValue));
      return known != nullptr ? EnumWord(*known) : "unknown";
    }
    case FieldDescriptor::CPPTYPE_STRING:
      return MLSTACK_FIELD(String);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return JsonValue(MLSTACK_FIELD(Message));
  }
#undef MLSTACK_FIELD
  return {};
}

Json JsonField(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return JsonItem(message, field, -1);
  Json list = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i)
    list.push_back(JsonItem(message, field, i));
  return list;
}

}  // namespace

Json JsonValue(const Message& message) {
  const auto& descriptor = *message.GetDescriptor();
  if (descriptor.field_count() == 1 && descriptor.field(0)->name() == "items")
    return JsonField(message, descriptor.field(0));
  Json object = Json::object();
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const FieldDescriptor* field = descriptor.field(i);
    if (!field->has_presence() || message.GetReflection()->HasField(message, field))
      object[std::string(field->name())] = JsonField(message, field);
  }
  return object;
}

std::string ToJson(const Message& message) {
  return JsonValue(message).dump(2, ' ', false, Json::error_handler_t::replace);
}

std::string ToJsonLine(const Message& message) {
  return JsonValue(message).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string EnumWord(const google::protobuf::EnumValueDescriptor& value) {
  // Every enum begins with PREFIX_UNSPECIFIED.
  const string_view prefix = absl::StripSuffix(value.type()->value(0)->name(), "UNSPECIFIED");
  string_view name = value.name();
  if (!absl::ConsumePrefix(&name, prefix)) return "unknown";
  return absl::AsciiStrToLower(name);
}

}  // namespace mlstack
