// Prints the probe's progress and results for the daemon, as lines that each hold a Report
// (proto/mlstack/internal/report.proto) in JSON. Any thread may call these functions.
#pragma once

#include <string>
#include <vector>

#include "gpu/probe/hip.h"

namespace mlstack::probe {

struct Measurement {
  std::string name;
  const char* unit = nullptr;
  // The bytes or operations of one run.
  double work = 0;
  std::vector<double> samples;
};

// One test on one device.
struct Trial {
  std::string name;
  Device device;
  const char* outcome = nullptr;
  std::string detail;
  // Where its kernels came from, if it ran any.
  std::string kernels;
  std::vector<Measurement> measurements;
};

void ReportRuntime(const Hip& hip);
// From this call on, the daemon blames a crash or a hang on this trial.
void ReportBegin(const Trial& trial);
void ReportEnd(const Trial& trial);
// Adds one to a counter of the kernel cache: "hits", "compiled" or "failures".
void CountInKernelCache(const char* counter);
// Prints a heartbeat, at most four times a second. The daemon takes silence for a hang.
void ReportAlive();

}  // namespace mlstack::probe
