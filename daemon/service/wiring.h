#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "daemon/catalog/catalog.h"
#include "daemon/catalog/signed/remote_catalog.h"
#include "daemon/change/toolchain/pythons.h"
#include "daemon/health/monitor.h"
#include "daemon/health/sysfs/processes.h"
#include "daemon/jobs/queue.h"
#include "daemon/jobs/workers.h"
#include "daemon/probes/run_store.h"
#include "daemon/probes/stuck.h"
#include "daemon/service/dbus/publisher.h"
#include "daemon/service/per_user_lock.h"
#include "daemon/store/gc/leases.h"
#include "daemon/store/generations/stacks.h"
#include "daemon/store/store.h"

namespace mlstack {

// The daemon's long-lived parts, which requests and jobs share.
struct Context {
  // Locks the state folder, and clears away what a crash left in it. A folder that is read-only or
  // full is no error: what only reads must work even so.
  static StatusOr<std::unique_ptr<Context>> Open(Config config);

  Context() = default;
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Starts to follow the GPUs, and to tell of them on the bus and in the CDI spec.
  void StartWatching();

  // They cannot while the state folder is read-only.
  Status CheckJobsCanRun() const;
  // The same before a job. It also makes up for what such a folder kept the start from doing.
  Status PrepareForJob();

  // Those of the last scans that still apply to the active generations.
  std::vector<v1::UpdateItem> PendingUpdates() const;

  std::string DownloadsDir() const;
  // It is emptied at each start.
  std::string TemporaryDir() const;
  // An empty folder that workers can read and only the daemon can write.
  StatusOr<Scratch> NewTemporary() const;

  Config config;
  // What went wrong at the start, for `status` to show.
  Strings warnings;
  UniqueFd state_lock;
  std::once_flag swept;
  // Why no job can run until the daemon is restarted.
  Status unprepared;
  std::unique_ptr<RemoteCatalog> remote_catalog;
  std::unique_ptr<CatalogSource> catalog;
  std::unique_ptr<Database> database;
  std::unique_ptr<Store> store;
  std::unique_ptr<Stacks> stacks;
  std::unique_ptr<Leases> leases;
  std::unique_ptr<Workers> workers;
  std::unique_ptr<Pythons> pythons;
  std::unique_ptr<Scanner> scanner;
  std::unique_ptr<ProcessFinder> processes;
  std::unique_ptr<Monitor> monitor;
  std::unique_ptr<RunStore> runs;
  StuckGpus stuck_gpus;
  Publisher bus;
  Turns turns;
  // Last, so that it stops before what its jobs use.
  std::unique_ptr<JobQueue> jobs;
};

}  // namespace mlstack
