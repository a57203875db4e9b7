#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "common/status.h"

namespace mlstack {

// Files that outlive a release are in Protocol Buffers' JSON mapping, with a `format` field.

std::string ToStoredJson(const google::protobuf::Message& message);

// Refuses a file whose format is newer than `newest_format`.
Status ReadStoredJson(const std::string& path, uint32_t newest_format,
                      google::protobuf::Message& message);

}  // namespace mlstack
