// Reads TOML into a Protocol Buffers message that serves as its schema. Errors name the file and
// the line.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>

#include "common/base/status.h"

namespace mlstack::base {

// Remembers where each key was last set, so that an error found later can point at it.
class Origins {
 public:
  void Record(const std::string& key, std::string place) { places_[key] = std::move(place); }

  // Returns "file:line" for a dotted key such as "channel.lab.index", or for the nearest enclosing
  // table if the key was never set.
  std::string Of(std::string key) const;
  // Returns the error "file:line: `key` `problem`".
  Status Error(const std::string& key, string_view problem, string_view hint) const;

 private:
  std::map<std::string, std::string> places_;
};

inline constexpr size_t kLargestToml = size_t{1} << 20U;

// Merges TOML into `message`, whose fields are the schema. Tables merge key by key; any other
// value replaces the earlier one. Keys are read in lower case, and spaces around strings are
// dropped. A top-level `format` above `newest_format` is refused before anything else is read.
Status MergeToml(string_view text, const std::string& file, uint32_t newest_format,
                 google::protobuf::Message& message, Origins& origins);
// Like MergeToml, but skips whatever does not fit the schema. Use it for a file that may be meant
// for a newer mlstack.
Status MergeKnownToml(string_view text, const std::string& file, google::protobuf::Message& message,
                      Origins& origins);

}  // namespace mlstack::base
