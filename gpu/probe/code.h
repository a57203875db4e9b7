// Loads the probe's test kernels onto a GPU, from built-in code objects or by compiling them with
// hipRTC.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "gpu/probe/hip.h"

namespace mlstack::probe {

struct CodeObject {
  std::string_view target;
  int version = 0;
  const char* image = nullptr;
};

// CMake generates these two functions. BuiltInCode is empty if the build had no suitable clang.
std::span<const CodeObject> BuiltInCode();
const char* KernelSource();

// Where compiled kernels are looked for, and where new ones go. Either may be empty.
struct KernelCache {
  std::string read_from;
  std::string write_to;
};

struct Module {
  void* handle = nullptr;
  // Such as "built in for gfx1100".
  std::string origin;
};

// Loads the kernels on the current device. Tries the code object for its target, a generic one, the
// cache, and then hipRTC. Throws NO_KERNEL if all fail.
Module LoadKernels(const Hip& hip, const std::string& gfx, const KernelCache& cache);

// Compiles the kernels with hipRTC, and returns the code object. Call it in a separate process,
// since hipRTC may crash or exit on a target that it does not know.
std::string CompileKernels(const Hip& hip, const std::string& gfx);

}  // namespace mlstack::probe
