// Decides which generations `mlstack gc` keeps, and measures the space that it frees.
#pragma once

#include <sys/types.h>

#include <string>
#include <unordered_map>

#include "common/base/status.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::store {

// Returns why the rule keeps a generation, or "". `newer` counts its stack's later generations.
std::string WhyKept(const GcConfig& rule, const v1::Generation& generation,
                    const v1::Generation& active, size_t newer, int64_t now);

// Works out the disk space that removing things would free, where files have several links.
class SpaceMeter {
 public:
  // `as_they_go` says that each path is really removed before the next is added.
  explicit SpaceMeter(bool as_they_go) : as_they_go_(as_they_go) {}
  // Returns the space that removing `path` frees, once all paths added before are gone too.
  uint64_t Add(const std::string& path);

 private:
  const bool as_they_go_;
  // How many of a file's links have been added.
  std::unordered_map<ino_t, uint32_t> links_;
};

}  // namespace mlstack::store
