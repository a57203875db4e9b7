// The one place that creates the daemon's long-lived parts and connects them. Only the table of
// RPCs and the start-up code see this class; all other code is given just the parts that it uses.
#pragma once

#include <memory>

#include "daemon/change/commands/commands.h"
#include "daemon/service/dbus/publisher.h"
#include "daemon/service/job_launcher.h"
#include "daemon/service/per_user_lock.h"

namespace mlstack::service {

class Wiring {
 public:
  // Locks the state folder, and clears away what a crash left in it. A folder that is read-only or
  // full is no error, since queries must work even then.
  static StatusOr<std::unique_ptr<Wiring>> Open(Config config);
  ~Wiring();
  Wiring(const Wiring&) = delete;
  Wiring& operator=(const Wiring&) = delete;

  // Starts to monitor the GPUs, and to publish their state on D-Bus and in the CDI spec.
  void StartWatching();

  // Each part uses only those above it.
  const Config config;
  const store::StateFolder state;
  const std::unique_ptr<jobs::Workers> workers;
  const std::unique_ptr<store::Database> database;
  catalog::RemoteCatalog remote_catalog;
  catalog::CatalogSource catalogs;
  store::Store packages;
  store::Stacks stacks;
  store::Leases leases;
  probes::RunStore runs;
  health::Scanner scanner;
  health::ProcessFinder processes;
  health::Monitor monitor;
  probes::Prober prober;
  probes::Telemetry telemetry;
  change::CatalogRefresher refresher;
  change::Auditor auditor;
  change::Checker checker;
  change::Pipeline pipeline;
  Publisher bus;
  PerUserLock costly_reads;
  jobs::JobQueue queue;
  JobLauncher launcher;

 private:
  Wiring(Config settings, store::StateFolder folder, std::unique_ptr<jobs::Workers> made_workers,
         std::unique_ptr<store::Database> opened_database);
};

}  // namespace mlstack::service
