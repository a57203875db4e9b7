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

  // "file:line" of a dotted key such as "channel.lab.index", else of the nearest table around it.
  std::string Of(std::string key) const;
  // "file:line: `key` `problem`".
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
// The same for what a newer release may have written: it skips whatever does not fit the schema.
Status MergeKnownToml(string_view text, const std::string& file, google::protobuf::Message& message,
                      Origins& origins);

}  // namespace mlstack::base
