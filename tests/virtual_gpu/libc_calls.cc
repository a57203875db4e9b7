// The virtual GPU is a library that is preloaded into every process of a test's machine. It stands
// in for the kernel's amdkfd driver and for the card, under AMD's real HIP runtime. This file takes
// over the calls of the C library that would reach the driver, and passes all others on.

#include <dlfcn.h>
#include <linux/kfd_ioctl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <cstdarg>

#include "tests/virtual_gpu/kfd.h"
#include "tests/virtual_gpu/support.h"
#include "tests/virtual_gpu/topology.h"

namespace {

bool IsGpuNode(int fd) {
  const std::string path = virtual_gpu::PathOf(fd);
  return path == "/dev/kfd" || path.starts_with("/dev/dri/renderD");
}

// Returns the function that this library hides.
template <typename Function>
Function* Next(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !IsGpuNode(fd))
    return Next(ioctl, "ioctl")(fd, request, argument);
  const int error = virtual_gpu::KfdIoctl(request, argument);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

// Doorbells, the page of events and the GPU's memory all become fresh memory of the process.
void* mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset) noexcept {
  if (fd >= 0 && (flags & MAP_SHARED) != 0 && IsGpuNode(fd)) {
    protection = PROT_READ | PROT_WRITE;
    flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    fd = -1;
    offset = 0;
  }
  return ::mmap64(address, bytes, protection, flags, fd, offset);
}

// The runtime reads the topology with this call. mlstack does not, and so sees the card's real
// size.
FILE* fopen(const char* path, const char* mode) {
  // Newer versions of libstdc++ open their streams with fopen, so ShrunkProperties comes back here.
  static thread_local bool is_nested = false;
  if (is_nested) return ::fopen64(path, mode);
  is_nested = true;
  const auto shrunk = virtual_gpu::ShrunkProperties(path);
  is_nested = false;
  if (!shrunk) return ::fopen64(path, mode);
  // A stream of libstdc++ needs a real descriptor.
  FILE* file = ::fdopen(::memfd_create("properties", MFD_CLOEXEC), "w+");
  (void)std::fputs(shrunk->c_str(), file);
  (void)std::fseek(file, 0, SEEK_SET);
  return file;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
