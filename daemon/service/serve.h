// The daemon's life, from reading its configuration until a signal stops it.
#pragma once

#include <optional>
#include <string>

#include "common/base/status.h"

namespace mlstack::service {

struct ServeOptions {
  // The configuration file, if it is not the default one.
  std::optional<std::string> config;
  // Exit after this long without a client or a job. 0 means never.
  uint32_t idle_seconds = 0;
};

// No other thread may exist when this is called.
Status Serve(const ServeOptions& options);

}  // namespace mlstack::service
