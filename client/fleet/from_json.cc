#include <nlohmann/json.hpp>

#include "client/fleet/reply.h"
#include "common/base/json.h"

namespace mlstack::fleet {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using nlohmann::json;

// The schema has no recursive message, which bounds the depth of this recursion.
void ReadMessage(const json& value, Message& message);

void ReadField(const json& value, const FieldDescriptor* field, Message& message) {
  const auto& reflection = *message.GetReflection();
#define MLSTACK_STORE(Type, item)                                     \
  (field->is_repeated() ? reflection.Add##Type(&message, field, item) \
                        : reflection.Set##Type(&message, field, item))
  const auto type = field->cpp_type();
  if (type == FieldDescriptor::CPPTYPE_MESSAGE && value.is_structured()) {
    ReadMessage(value, field->is_repeated() ? *reflection.AddMessage(&message, field)
                                            : *reflection.MutableMessage(&message, field));
  } else if (type == FieldDescriptor::CPPTYPE_STRING && value.is_string()) {
    MLSTACK_STORE(String, Printable(value.get_ref<const std::string&>()));
  } else if (type == FieldDescriptor::CPPTYPE_BOOL && value.is_boolean()) {
    MLSTACK_STORE(Bool, value.get<bool>());
  } else if (type == FieldDescriptor::CPPTYPE_DOUBLE && value.is_number()) {
    MLSTACK_STORE(Double, value.get<double>());
  } else if (type == FieldDescriptor::CPPTYPE_FLOAT && value.is_number()) {
    MLSTACK_STORE(Float, value.get<float>());
  } else if (type == FieldDescriptor::CPPTYPE_INT64 && value.is_number_integer()) {
    MLSTACK_STORE(Int64, value.get<int64_t>());
  } else if (type == FieldDescriptor::CPPTYPE_INT32 && value.is_number_integer()) {
    MLSTACK_STORE(Int32, value.get<int32_t>());
  } else if (type == FieldDescriptor::CPPTYPE_UINT32 && value.is_number_unsigned()) {
    MLSTACK_STORE(UInt32, value.get<uint32_t>());
  } else if (type == FieldDescriptor::CPPTYPE_UINT64 && value.is_number_unsigned()) {
    MLSTACK_STORE(UInt64, value.get<uint64_t>());
  } else if (type == FieldDescriptor::CPPTYPE_ENUM && value.is_string()) {
    for (int i = 0; i < field->enum_type()->value_count(); ++i) {
      const auto* word = field->enum_type()->value(i);
      if (EnumWord(*word) == value.get_ref<const std::string&>()) MLSTACK_STORE(Enum, word);
    }
  }
#undef MLSTACK_STORE
}

void ReadList(const json& value, const FieldDescriptor* field, Message& message) {
  if (field == nullptr || !value.is_array()) return;
  for (const json& item : value) ReadField(item, field, message);
}

void ReadMessage(const json& value, Message& message) {
  const auto& descriptor = *message.GetDescriptor();
  if (value.is_array()) return ReadList(value, descriptor.FindFieldByName("items"), message);
  for (const auto& entry : value.items()) {
    const FieldDescriptor* field = descriptor.FindFieldByName(entry.key());
    if (field == nullptr) continue;
    if (field->is_repeated()) {
      ReadList(entry.value(), field, message);
    } else {
      ReadField(entry.value(), field, message);
    }
  }
}

}  // namespace

bool FromJson(string_view text, Message& message) {
  const std::string framed = StrCat("\n", text);
  const size_t start = framed.find("\n{");
  const size_t closing = framed.find("\n}", start);
  if (start == std::string::npos) return false;
  const json value = json::parse(
      framed.substr(start, closing == std::string::npos ? closing : closing + 2 - start), nullptr,
      false);
  if (!value.is_object()) return false;
  ReadMessage(value, message);
  return true;
}

}  // namespace mlstack::fleet
