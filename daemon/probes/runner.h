// Runs probes and workloads on one subject (see subject.h), and collects the results into a
// v1::Run. Each result is a trial: one test on one device.
#pragma once

#include <string>

#include "daemon/jobs/job.h"
#include "daemon/probes/prober.h"
#include "daemon/probes/subject.h"

namespace mlstack::probes {

struct ProbeOrder {
  Strings tests;
  bool quick = false;
  // The figures of a diagnostic need only be rough.
  uint32_t samples = 3;
  // The duration of the stress test, or of the memory test over all GPUs.
  uint32_t seconds = 0;
};

// A failed trial is a result, not an error. Methods return an error only if the job cannot go on.
class Runner {
 public:
  // With `publish`, the job's clients get each trial as it ends.
  Runner(Prober& prober, jobs::Job& job, Subject subject, bool publish);

  const Subject& subject() const { return subject_; }
  v1::Run& run() { return run_; }

  // Returns UNAVAILABLE if one of the subject's GPUs is busy. If `only` is given, just that GPU
  // counts.
  Status CheckIdle(string_view hint, const std::string& only = "") const;

  // Whether the GPU has other work, or is nearly out of memory.
  bool IsCrowded(const std::string& pci) const;
  // Runs the probe program on each GPU that has failed no probe yet. If the program dies or meets
  // an error on one GPU, it is started again for the rest.
  Status Probe(const ProbeOrder& order);
  // Runs a benchmark's script on `gpu`, or on the CPU if `gpu` is null.
  Status Workload(const std::string& name, const catalog::Benchmark& benchmark,
                  const Subject::Gpu* gpu);

  void Add(v1::Trial trial);

 private:
  class Attempt;

  Status ProbeSoundGpus(const ProbeOrder& order);

  Prober& prober_;
  jobs::Job& job_;
  const Subject subject_;
  const bool publish_;
  v1::Run run_;
};

// The tests of level 1.
ProbeOrder QuickProbes();

// How a worker's process ended, as a trial's outcome and detail.
std::pair<v1::ProbeOutcome, std::string> EndingOf(const jobs::WorkerExit& exit);

}  // namespace mlstack::probes
