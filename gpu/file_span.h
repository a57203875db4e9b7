// Bounds-checked reads from a part of a binary file.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "common/base/files.h"

namespace mlstack {

// A part of an open file. It is not memory-mapped, so a file that shrinks gives a short read and no
// SIGBUS.
struct FileSpan {
  int fd = -1;
  uint64_t offset = 0;
  uint64_t size = 0;

  // Up to `most` bytes from `at`: fewer at the end of the span or the file.
  std::string Read(uint64_t at, size_t most) const {
    std::string bytes(at < size ? std::min<uint64_t>(most, size - at) : 0, '\0');
    const ssize_t got = ::pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset + at));
    bytes.resize(std::max<ssize_t>(got, 0));
    return bytes;
  }
  FileSpan From(uint64_t at) const { return {fd, offset + at, size - std::min(at, size)}; }
};

// Opens a regular file into `owner`, and returns a span of all of it. A pipe is refused without
// blocking.
inline StatusOr<FileSpan> OpenSpan(const std::string& path, UniqueFd& owner) {
  ASSIGN_OR_RETURN(owner, Open(path, O_RDONLY | O_NONBLOCK));
  struct stat info{};
  if (::fstat(owner.get(), &info) != 0 || !S_ISREG(info.st_mode))
    return BadInput(StrCat(path, " is not a file"));
  return FileSpan{.fd = owner.get(), .size = static_cast<uint64_t>(info.st_size)};
}

// Reads a little-endian number of `width` bytes. Bytes past the end count as zero.
inline uint64_t NumberAt(string_view bytes, size_t at, size_t width) {
  uint64_t number = 0;
  for (size_t i = 0; i < width && at + i < bytes.size(); ++i) {
    number |= uint64_t{static_cast<unsigned char>(bytes[at + i])} << (8 * i);
  }
  return number;
}

}  // namespace mlstack
