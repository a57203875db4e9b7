// One run of `mlstack-probe`, the program that tests GPUs by running kernels on them and checking
// the results.
#pragma once

#include <string>
#include <vector>

#include "gpu/probe/code.h"

namespace mlstack::probe {

// What the probe is asked to test. GPUs are named by their PCI addresses.
struct Session {
  std::string runtime;
  std::vector<std::string> tests;
  // If this is empty, every GPU that the runtime sees is tested.
  std::vector<std::string> gpus;
  std::vector<std::string> integrated;
  std::vector<std::string> shared;
  bool quick = false;
  size_t samples = 11;
  double seconds = 0;
  KernelCache cache;
};

std::vector<std::string> TestNames();

// Runs the tests, reports each, and returns the exit status: 0 if all passed, and otherwise 1.
//
// It stops at the first test in which the runtime gives an error. After a fault on one GPU, HIP 7
// repeats that error in every later call on every GPU, so the rest need a new process.
int Run(const Session& session);

}  // namespace mlstack::probe
