// mlstack's own kernels, built for the CPU. The probe's come from the same source as on a GPU.
#pragma once

#include <string>

#include "gpu/probe/kernels/arguments.h"

namespace virtual_gpu {

struct Kernel {
  const char* name;
  void (*function)(mlstack::kernel::Arguments);
  bool has_barriers;
};

struct Launch {
  unsigned blocks;
  // In each block.
  unsigned threads;
  // Without barriers, each thread runs to its end before the next begins.
  bool barriers;
};

const Kernel* FindKernel(const std::string& name);
void RunKernel(const Kernel& kernel, const Launch& launch,
               const mlstack::kernel::Arguments& arguments);

}  // namespace virtual_gpu
