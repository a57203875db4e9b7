#include "daemon/catalog/packages/patch.h"

#include "daemon/base/sha256.h"

namespace mlstack::catalog {

StatusOr<std::string> Patched(const catalog::Patch& patch, std::string text) {
  const size_t place = text.find(patch.old());
  if (base::Sha256Of(text) != patch.sha256() || place == std::string::npos ||
      place != text.rfind(patch.old())) {
    return Failure(
        Reason::kBadPackage,
        StrCat("a patch does not fit: ", patch.file(), " is not the file that it was made for"),
        "narrow the patch's `versions` in the catalog, or make it again for this one");
  }
  return text.replace(place, patch.old().size(), patch.new_());
}

}  // namespace mlstack::catalog
