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
  // Of the memory test, over all GPUs, or of the stress test.
  uint32_t seconds = 0;
};

// Makes one run on one subject. A trial that fails is a result; the errors are for a job that
// cannot go on.
class Runner {
 public:
  // With `publish`, the job's clients get each trial as it ends.
  Runner(Prober& prober, jobs::Job& job, Subject subject, bool publish);

  const Subject& subject() const { return subject_; }
  v1::Run& run() { return run_; }

  // UNAVAILABLE if one of the GPUs, or the `only` one, has other work.
  Status CheckIdle(string_view hint, const std::string& only = "") const;

  // Whether the GPU has other work, or is nearly out of memory.
  bool IsCrowded(const std::string& pci) const;
  // Runs the probe program on each GPU that has failed no probe yet. If the program dies or meets
  // an error on one GPU, it is started again for the rest.
  Status Probe(const ProbeOrder& order);
  // A catalog's script, on one GPU, or on the CPU if that is null.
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
