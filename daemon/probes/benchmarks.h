// Lists, selects and runs the catalog's benchmarks. A benchmark is a probe (a GPU test in
// mlstack-probe) or a workload (a Python script that runs in a stack).
#pragma once

#include "daemon/probes/run_store.h"
#include "daemon/probes/runner.h"
#include "mlstack/v1/probe.pb.h"

namespace mlstack::probes {

// Lists the probes and then the workloads, and says of each whether it can run on `subject`.
v1::BenchmarkList DescribeBenchmarks(const Catalog& catalog, const Subject& subject);
// Resolves names and aliases to the names of benchmarks, without duplicates.
StatusOr<Strings> FindBenchmarks(const Catalog& catalog, const Strings& words);

// Workloads run on the first GPU, or with `every_gpu` on each.
Status RunBenchmarks(const Catalog& catalog, const Strings& names, bool every_gpu, jobs::Job& job,
                     Runner& runner);

// Stores the run and puts it into the job's result. A failure to store is only a notice.
void KeepRun(RunStore& runs, v1::Run& run, jobs::Job& job);

}  // namespace mlstack::probes
