#include "daemon/context.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <atomic>

#include "common/files.h"
#include "daemon/bus/objects.h"
#include "daemon/cdi/cdi.h"
#include "daemon/plan/update.h"
#include "daemon/util/log.h"
#include "daemon/util/tree.h"

namespace mlstack {
namespace {

// Only the daemon can open the file, so no user can hold the lock against it.
StatusOr<UniqueFd> LockState(const std::string& folder) {
  ASSIGN_OR_RETURN(UniqueFd lock,
                   Open(JoinPath(folder, "lock"), O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return ErrnoError("cannot lock ", folder);
  return Failure(StrCat(folder, " is locked: another mlstackd is using it"),
                 "stop that daemon, or give this one another `state_dir`");
}

StackFacts GatherStackFacts(Context& context) {
  StackFacts facts{.generations = context.stacks->ActiveIds()};
  for (const v1::JobSummary& job : context.jobs->Unfinished()) {
    if (job.state() == v1::JOB_STATE_RUNNING) facts.running = job;
  }
  for (const v1::UpdateItem& item : context.PendingUpdates()) {
    facts.pending_updates.push_back({item.stack(), item.component(), item.from(), item.to()});
  }
  return facts;
}

}  // namespace

StatusOr<std::unique_ptr<Context>> Context::Open(Config config) {
  auto context = std::make_unique<Context>();
  RETURN_IF_ERROR(WithHint(MakeDirs(config.state_dir()), "set `state_dir` to a writable folder"));
  // Shebangs and sandbox mounts need the path without links in it.
  ASSIGN_OR_RETURN(*config.mutable_state_dir(), RealPath(config.state_dir()));
  context->config = std::move(config);
  const std::string& state = context->config.state_dir();
  ASSIGN_OR_RETURN(context->state_lock, LockState(state));

  LogIfFailed(RemoveTree(JoinPath(state, "tmp")));
  for (const char* folder : {"tmp", "store", "stacks", "tools", "logs", "leases"}) {
    RETURN_IF_ERROR(MakeDirs(JoinPath(state, folder)));
  }
  ASSIGN_OR_RETURN(context->workers, Workers::Create(context->config, JoinPath(state, "tmp")));
  RETURN_IF_ERROR(context->workers->MakeWorkerDir(context->DownloadsDir()));
  context->pythons = std::make_unique<Pythons>(context->config, *context->workers);
  context->remote_catalog = std::make_unique<RemoteCatalog>(context->config.remote_catalog(),
                                                            JoinPath(state, "remote-catalog.json"));
  context->catalog = std::make_unique<CatalogSource>(
      ToStrings(context->config.catalog_dirs()),
      [&remote = *context->remote_catalog] { return remote.Overlay(Now()); });
  context->leases = std::make_unique<Leases>(JoinPath(state, "leases"));
  context->runs = std::make_unique<RunStore>(JoinPath(state, "runs.db"));
  context->store = std::make_unique<Store>(JoinPath(state, "store"));
  LogIfFailed(context->store->DropStaged());

  ASSIGN_OR_RETURN(context->database, Database::Open(JoinPath(state, "state.db")));
  if (const std::string& aside = context->database->kept_aside(); !aside.empty()) {
    Log(Level::kWarning, StrCat("state.db was damaged: it is kept as ", aside, ", and rebuilt"));
    context->warnings.push_back(StrCat(
        "the database was damaged, and was rebuilt from the generations; the old one is ", aside));
  }
  LogIfFailed(context->database->InterruptJobs());
  context->stacks = std::make_unique<Stacks>(JoinPath(state, "stacks"), *context->database);
  RETURN_IF_ERROR(context->stacks->Recover());

  const std::string& sysroot = context->config.sysroot();
  const std::chrono::milliseconds patience(context->config.health().read_timeout_ms());
  const auto adapters = ListAdapters(sysroot, *context->workers);
  LogIfFailed(adapters.status());
  context->scanner = std::make_unique<Scanner>(sysroot, *context->catalog, patience,
                                               adapters.value_or(std::vector<Adapter>()));
  context->processes = std::make_unique<ProcessFinder>(sysroot, patience);
  context->monitor =
      std::make_unique<Monitor>(context->config, *context->catalog, *context->scanner);
  context->jobs = std::make_unique<JobQueue>(*context->database, JoinPath(state, "logs"),
                                             [&bus = context->bus](const v1::JobSummary& job) {
                                               bus.Announce(job.state() > v1::JOB_STATE_RUNNING
                                                                ? std::vector{SignalFor(job)}
                                                                : std::vector<BusSignal>());
                                             });
  return context;
}

// The threads of these three use each other's parts.
Context::~Context() {
  if (jobs) jobs->Stop();
  if (monitor) monitor->Stop();
  bus.Stop();
}

void Context::StartWatching() {
  monitor->Start([this, cdi = std::make_shared<CdiWriter>(config.sysroot(), config.cdi_dir())](
                     const Snapshot& snapshot, const std::vector<v1::HealthEvent>& events) {
    cdi->Update(snapshot.inventory);
    std::vector<BusSignal> signals;
    for (const v1::HealthEvent& event : events) {
      if (auto signal = SignalFor(event)) signals.push_back(*std::move(signal));
    }
    bus.Announce(std::move(signals));
  });
  bus.Start(
      kBusName, [this] { return ObjectsFor(*monitor->Latest(), GatherStackFacts(*this)); },
      [this] { monitor->Nudge(); });
}

std::vector<v1::UpdateItem> Context::PendingUpdates() const {
  auto items = database->KnownUpdates().value_or(std::vector<v1::UpdateItem>());
  std::erase_if(items, [&](const v1::UpdateItem& item) {
    return item.changes().empty() ||
           Contains(stacks->Pins(item.stack()).value_or(Strings()), item.component()) ||
           !IsPending(item, stacks->Active(item.stack()).value_or(v1::Generation()));
  });
  return items;
}

std::string Context::TemporaryDir() const { return JoinPath(config.state_dir(), "tmp"); }

std::string Context::DownloadsDir() const { return JoinPath(config.state_dir(), "downloads"); }

StatusOr<Scratch> Context::NewTemporary() const {
  static std::atomic<uint64_t> count = 0;
  Scratch folder(JoinPath(config.state_dir(), "tmp", StrCat("own-", ::getpid(), "-", count++)));
  RETURN_IF_ERROR(MakeDirs(folder.path()));
  return folder;
}

}  // namespace mlstack
