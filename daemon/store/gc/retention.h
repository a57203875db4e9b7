#pragma once

#include <sys/types.h>

#include <string>
#include <unordered_map>

#include "common/base/status.h"
#include "mlstack/internal/config.pb.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::store {

// Why the rule keeps a generation, or "". `newer` is how many of its stack came after it.
std::string WhyKept(const GcConfig& rule, const v1::Generation& generation,
                    const v1::Generation& active, size_t newer, int64_t now);

// Works out the disk space that removing things would free, where files have several links.
class SpaceMeter {
 public:
  // The space that this frees once all that was added before is gone too. With `as_they_go`, each
  // is really removed before the next is added.
  explicit SpaceMeter(bool as_they_go) : as_they_go_(as_they_go) {}
  uint64_t Add(const std::string& path);

 private:
  const bool as_they_go_;
  // How many of a file's links have been added.
  std::unordered_map<ino_t, uint32_t> links_;
};

}  // namespace mlstack::store
