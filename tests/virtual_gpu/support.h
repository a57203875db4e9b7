// Small tools that every part of the virtual GPU uses.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <map>
#include <string>

#include "common/base/time.h"

namespace virtual_gpu {

// The driver runs inside the runtime's process, so the addresses that it is given are its own.
template <typename T>
T& At(uint64_t address) {
  return *reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// For memory that the runtime's threads use at the same time.
template <typename T>
std::atomic_ref<T> Shared(uint64_t address) {
  return std::atomic_ref<T>(At<T>(address));
}

// The GPU's clock and the system's, in nanoseconds.
inline uint64_t Now() {
  timespec time{};
  (void)::clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

// Reads a file whose lines are "name value".
using Pairs = std::map<std::string, std::string>;
inline Pairs ReadPairs(const std::string& path) {
  Pairs pairs;
  std::ifstream file(path);
  for (std::string name, value; file >> name >> value;) pairs[name] = value;
  return pairs;
}

// Returns the file that a descriptor is open on.
inline std::string PathOf(int fd) {
  std::string path(256, '\0');
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  path.resize(std::max<ssize_t>(::readlink(link.c_str(), path.data(), path.size()), 0));
  return path;
}

// Ends the process. Ignoring a request instead could let a test pass on work that was never done.
[[noreturn]] inline void NotModelled(const std::string& what) {
  (void)std::fprintf(stderr, "the virtual GPU does not model %s\n", what.c_str());
  ::_exit(99);
}

}  // namespace virtual_gpu
