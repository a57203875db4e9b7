// Reads and writes state files that later releases must understand. They use Protocol Buffers' JSON
// mapping, and have a `format` field for their version.
#pragma once

#include <google/protobuf/message.h>
#include <sys/types.h>

#include <string>

#include "common/base/status.h"

namespace mlstack::base {

std::string ToStoredJson(const google::protobuf::Message& message);

// Replaces the file atomically and flushes it, so a crash leaves the old contents or the new.
Status WriteStoredJson(const std::string& path, const google::protobuf::Message& message,
                       mode_t mode = 0644);

// Refuses a file whose format is newer than `newest_format`.
Status ReadStoredJson(const std::string& path, uint32_t newest_format,
                      google::protobuf::Message& message);

}  // namespace mlstack::base
