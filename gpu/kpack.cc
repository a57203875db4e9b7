#include "gpu/kpack.h"

#include <re2/re2.h>

#include <filesystem>

namespace mlstack {

bool IsStubArchive(const std::string& path) {
  // The known stubs hold 1 of their package's 245 kernel objects.
  constexpr uintmax_t kSizeRatio = 50;
  static const RE2 kWithFeatures(R"((?s)(.*gfx[0-9a-f]+)(?:[-:_](?:sramecc|xnack)[+-])+\.kpack)");
  std::string stem;
  if (!path.ends_with(".kpack") || !RE2::FullMatch(path, kWithFeatures, &stem)) return false;
  std::error_code own_error;
  std::error_code plain_error;
  const uintmax_t own_size = std::filesystem::file_size(path, own_error);
  const uintmax_t plain_size = std::filesystem::file_size(stem + ".kpack", plain_error);
  return !own_error && !plain_error && own_size <= plain_size / kSizeRatio;
}

}  // namespace mlstack
