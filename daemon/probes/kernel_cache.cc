#include "daemon/probes/kernel_cache.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"

namespace mlstack::probes {

Status KeepCompiledKernels(const std::string& scratch, const std::string& cache) {
  constexpr size_t kMostKept = 32;
  constexpr size_t kLargest = size_t{4} << 20U;
  static const RE2 kName(R"([0-9a-f]{1,16}\.co)");
  for (const std::string& name : ListDir(scratch)) {
    if (!RE2::FullMatch(name, kName)) continue;
    ASSIGN_OR_RETURN(const UniqueFd file,
                     Open(JoinPath(scratch, name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    if (struct stat info{};
        ::fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_nlink != 1) {
      continue;
    }
    ASSIGN_OR_RETURN(const std::string bytes, ReadAll(file.get(), name, kLargest));
    // A kernel takes only a second to compile again, so a full cache is simply emptied.
    if (ListDir(cache).size() >= kMostKept) RETURN_IF_ERROR(base::RemoveTree(cache));
    RETURN_IF_ERROR(MakeDirs(cache));
    RETURN_IF_ERROR(ReplaceFile(JoinPath(cache, name), bytes, 0444));
  }
  return absl::OkStatus();
}

}  // namespace mlstack::probes
