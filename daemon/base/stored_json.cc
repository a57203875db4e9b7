#include "daemon/base/stored_json.h"

#include <fcntl.h>
#include <google/protobuf/util/json_util.h>

#include "common/base/files.h"
#include "daemon/base/plain_file.h"
#include "daemon/base/tree.h"

namespace mlstack::base {

std::string ToStoredJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string json;
  // The conversion fails only for a message type that is not linked in.
  if (!google::protobuf::util::MessageToJsonString(message, &json, options).ok()) std::abort();
  return json;
}

Status WriteStoredJson(const std::string& path, const google::protobuf::Message& message,
                       mode_t mode) {
  return ReplaceFile(path, ToStoredJson(message), mode, Flush::kYes);
}

Status ReadStoredJson(const std::string& path, uint32_t newest_format,
                      google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const std::string json, ReadPlainFile(path));
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const bool parsed = google::protobuf::util::JsonStringToMessage(json, &message, options).ok();
  const uint32_t format = message.GetReflection()->GetUInt32(
      message, message.GetDescriptor()->FindFieldByName("format"));
  if (format > newest_format) {
    return Failure(Reason::kNewerFormat,
                   StrCat(path, " was written by a newer mlstack (format ", format, ")"),
                   "upgrade mlstack");
  }
  if (!parsed || format == 0) return Failure(Reason::kDamaged, StrCat(path, " is damaged"));
  return absl::OkStatus();
}

}  // namespace mlstack::base
