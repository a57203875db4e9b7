// Writes variables in the format of systemd's EnvironmentFile=.
#pragma once

#include <absl/strings/str_replace.h>

#include "common/base/process.h"

namespace mlstack::change {

inline std::string EnvironmentFileText(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    absl::StrAppend(&text, name, "=\"",
                    absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"\n");
  }
  return text;
}

}  // namespace mlstack::change
