#pragma once

#include <google/protobuf/message.h>
#include <sys/types.h>

#include <string>

#include "common/base/status.h"

namespace mlstack::base {

// Files that outlive a release are in Protocol Buffers' JSON mapping, with a `format` field.

std::string ToStoredJson(const google::protobuf::Message& message);

// It is on disk when this returns, and a crash leaves the old file or the new.
Status WriteStoredJson(const std::string& path, const google::protobuf::Message& message,
                       mode_t mode = 0644);

// Refuses a file whose format is newer than `newest_format`.
Status ReadStoredJson(const std::string& path, uint32_t newest_format,
                      google::protobuf::Message& message);

}  // namespace mlstack::base
