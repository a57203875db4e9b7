// What every diagnostic and benchmark on this machine shares. A Runner makes one run with it.
#pragma once

#include <optional>

#include "daemon/base/config/config.h"
#include "daemon/catalog/catalog.h"
#include "daemon/health/monitor.h"
#include "daemon/health/sysfs/processes.h"
#include "daemon/health/sysfs/scanner.h"
#include "daemon/jobs/workers.h"
#include "daemon/probes/stuck.h"
#include "daemon/probes/subject.h"
#include "daemon/store/generations/stacks.h"

namespace mlstack::probes {

class Prober {
 public:
  Prober(const Config& config, catalog::CatalogSource& catalogs, jobs::Workers& workers,
         health::Scanner& scanner, health::Monitor& monitor, health::ProcessFinder& processes)
      : config_(config),
        catalogs_(catalogs),
        workers_(workers),
        scanner_(scanner),
        monitor_(monitor),
        processes_(processes) {}

  const ProbeConfig& config() const { return config_.probes(); }
  // Chooses what a run tests: the generation's own HIP runtime, or else the system's, on the GPUs
  // at these PCI addresses, or else on all that the generation uses.
  StatusOr<Subject> SubjectOf(const Catalog& catalog, std::optional<v1::Generation> generation,
                              const Strings& gpus) const;
  // Calls SubjectOf with the stack's active generation, or with no generation if `system` is set.
  StatusOr<Subject> ActiveSubject(const Catalog& catalog, const store::Stacks& stacks,
                                  const std::string& stack, bool system, const Strings& gpus) const;

 private:
  friend class Runner;

  const Config& config_;
  catalog::CatalogSource& catalogs_;
  jobs::Workers& workers_;
  health::Scanner& scanner_;
  health::Monitor& monitor_;
  health::ProcessFinder& processes_;
  StuckGpus stuck_gpus_;
};

}  // namespace mlstack::probes
