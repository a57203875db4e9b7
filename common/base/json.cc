#include "common/base/json.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/descriptor.h>

#include <cmath>

namespace mlstack {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void AppendObject(std::string& out, const Message& message, size_t depth);

void AppendLineBreak(std::string& out, size_t depth) {
  out += '\n';
  out.append(2 * depth, ' ');
}

// `index` is -1 for a field that is not repeated.
void AppendValue(std::string& out, const Message& message, const FieldDescriptor* field, int index,
                 size_t depth) {
  const auto& reflection = *message.GetReflection();
#define MLSTACK_FIELD(Type)                         \
  (index < 0 ? reflection.Get##Type(message, field) \
             : reflection.GetRepeated##Type(message, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrAppend(&out, MLSTACK_FIELD(Int32));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrAppend(&out, MLSTACK_FIELD(Int64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return absl::StrAppend(&out, MLSTACK_FIELD(UInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return absl::StrAppend(&out, MLSTACK_FIELD(UInt64));
    case FieldDescriptor::CPPTYPE_FLOAT:
    case FieldDescriptor::CPPTYPE_DOUBLE: {
      const double value = field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT
                               ? MLSTACK_FIELD(Float)
                               : MLSTACK_FIELD(Double);
      return absl::StrAppend(&out, std::isfinite(value) ? absl::StrFormat("%.10g", value) : "null");
    }
    case FieldDescriptor::CPPTYPE_BOOL:
      return absl::StrAppend(&out, MLSTACK_FIELD(Bool) ? "true" : "false");
    case FieldDescriptor::CPPTYPE_ENUM:
      return absl::StrAppend(&out, JsonString(EnumWord(*MLSTACK_FIELD(Enum))));
    case FieldDescriptor::CPPTYPE_STRING:
      return absl::StrAppend(&out, JsonString(MLSTACK_FIELD(String)));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return AppendObject(out, MLSTACK_FIELD(Message), depth);
  }
#undef MLSTACK_FIELD
}

void AppendArray(std::string& out, const Message& message, const FieldDescriptor* field,
                 size_t depth) {
  const int size = message.GetReflection()->FieldSize(message, field);
  const bool tall = size > 0 && field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
  out += '[';
  for (int i = 0; i < size; ++i) {
    if (i > 0) out += tall ? "," : ", ";
    if (tall) AppendLineBreak(out, depth + 1);
    AppendValue(out, message, field, i, depth + 1);
  }
  if (tall) AppendLineBreak(out, depth);
  out += ']';
}

void AppendObject(std::string& out, const Message& message, size_t depth) {
  const auto& descriptor = *message.GetDescriptor();
  if (descriptor.field_count() == 1 && descriptor.field(0)->name() == "items") {
    return AppendArray(out, message, descriptor.field(0), depth);
  }
  bool empty = true;
  out += '{';
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const FieldDescriptor* field = descriptor.field(i);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    if (!std::exchange(empty, false)) out += ',';
    AppendLineBreak(out, depth + 1);
    absl::StrAppend(&out, "\"", field->name(), "\": ");
    if (field->is_repeated()) {
      AppendArray(out, message, field, depth + 1);
    } else {
      AppendValue(out, message, field, -1, depth + 1);
    }
  }
  if (!empty) AppendLineBreak(out, depth);
  out += '}';
}

}  // namespace

std::string ToJson(const Message& message) {
  std::string out;
  AppendObject(out, message, 0);
  return out;
}

std::string ToJsonLine(const Message& message) {
  // A string holds no bare line feed, so every one is part of the layout.
  const std::string tall = ToJson(message);
  std::string line;
  for (const string_view part : absl::StrSplit(tall, '\n')) {
    absl::StrAppend(&line, absl::StripLeadingAsciiWhitespace(part));
  }
  return line;
}

std::string JsonString(string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (c == '\n') {
      out += "\\n";
    } else if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&out, "\\u%04x", c);
    } else {
      out += c;
    }
  }
  return out + '"';
}

std::string EnumWord(const google::protobuf::EnumValueDescriptor& value) {
  // Every enum begins with PREFIX_UNSPECIFIED.
  const string_view prefix = absl::StripSuffix(value.type()->value(0)->name(), "UNSPECIFIED");
  string_view name = value.name();
  if (!absl::ConsumePrefix(&name, prefix)) return "unknown";
  return absl::AsciiStrToLower(name);
}

}  // namespace mlstack
