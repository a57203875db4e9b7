// Reads a file without the risk of blocking on a named pipe.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"

namespace mlstack::base {

// Like ReadFile, but refuses a pipe, on which the daemon would wait for a writer.
inline StatusOr<std::string> ReadPlainFile(const std::string& path,
                                           size_t limit = kDefaultReadLimit) {
  ASSIGN_OR_RETURN(const UniqueFd file, Open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (struct stat info{}; ::fstat(file.get(), &info) == 0 && S_ISFIFO(info.st_mode)) {
    return Failure(Reason::kDamaged, StrCat(path, " is a pipe, and not a file"));
  }
  return ReadAll(file.get(), path, limit);
}

}  // namespace mlstack::base
