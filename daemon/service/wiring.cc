#include "daemon/service/wiring.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <atomic>

#include "common/base/files.h"
#include "common/base/time.h"
#include "daemon/base/log.h"
#include "daemon/base/tree.h"
#include "daemon/health/cdi.h"
#include "daemon/plan/update.h"
#include "daemon/service/dbus/objects.h"

namespace mlstack {
namespace {

// Why `folder`, or else the nearest one above it that exists, cannot be written, as an errno.
int WriteObstacle(const std::string& folder) {
  if (::access(folder.c_str(), W_OK) == 0) return 0;
  return errno == ENOENT && ParentOf(folder) != folder ? WriteObstacle(ParentOf(folder)) : errno;
}

// Another user's folder is not read-only, but a mistake in the configuration.
Status CheckWritable(const std::string& state) {
  const int error = WriteObstacle(state);
  struct stat info{};
  const bool is_own = ::stat(state.c_str(), &info) == 0 && info.st_uid == ::geteuid();
  if (error != EROFS && error != EPERM && !(error == EACCES && is_own)) return absl::OkStatus();
  return Failure(StrCat("the state folder ", state, " is read-only"),
                 "make it writable again; `dmesg` tells of a disk that has failed");
}

bool BlamesDisk(const Status& failure, const std::string& state) {
  return Is(Reason::kExhausted, failure) || !CheckWritable(state).ok();
}

// Only the daemon can open the file, so no user can hold the lock against it.
StatusOr<UniqueFd> OpenStateLock(const std::string& state) {
  const std::string path = JoinPath(state, "lock");
  auto file = Open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  if (file.ok() || CheckWritable(state).ok()) return file;
  return Open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

// Makes the folder and locks it. Where the disk allows neither, it only says so in `unprepared`.
Status ClaimState(Context& context) {
  std::string& state = *context.config.mutable_state_dir();
  const Status made = WithHint(MakeDirs(state), "set `state_dir` to a writable folder");
  if (made.ok()) {
    // Shebangs and sandbox mounts need the path without links in it.
    ASSIGN_OR_RETURN(state, RealPath(state));
  }
  auto lock = made.ok() ? OpenStateLock(state) : made;
  if (lock.ok() && ::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) {
      return Failure(StrCat(state, " is locked: another mlstackd is using it"),
                     "stop that daemon, or give this one another `state_dir`");
    }
    // NFS locks only a file that is open for writing.
    lock = ErrnoError("cannot lock ", state);
  }
  if (!lock.ok() && !BlamesDisk(lock.status(), state)) return lock.status();
  context.unprepared = lock.status();
  if (lock.ok()) context.state_lock = *std::move(lock);
  return absl::OkStatus();
}

Status MakeStateFolders(const Context& context) {
  for (const char* folder : {"tmp", "store", "stacks", "tools", "logs", "leases"}) {
    RETURN_IF_ERROR(MakeDirs(JoinPath(context.config.state_dir(), folder)));
  }
  return absl::OkStatus();
}

// Clears away what a crash left. The folder tmp stays, since a full disk may not give it back.
void Sweep(Context& context) {
  const std::string tmp = context.TemporaryDir();
  if (OpenFolderAt(AT_FDCWD, tmp).ok()) {
    for (const std::string& name : ListDir(tmp)) LogIfFailed(RemoveTree(JoinPath(tmp, name)));
  } else {
    LogIfFailed(RemoveTree(tmp));
  }
  LogIfFailed(context.store->DropStaged());
  LogIfFailed(context.database->InterruptJobs());
  LogIfFailed(context.stacks->Recover());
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
  context->config = std::move(config);
  RETURN_IF_ERROR(ClaimState(*context));
  const std::string& state = context->config.state_dir();
  if (context->unprepared.ok()) {
    Status made = MakeStateFolders(*context);
    if (!made.ok() && !BlamesDisk(made, state)) return made;
    // The sandbox is tried in that folder.
    if (!Exists(context->TemporaryDir())) context->unprepared = made;
  }
  ASSIGN_OR_RETURN(context->workers, Workers::Create(context->config, JoinPath(state, "tmp")));
  context->pythons = std::make_unique<Pythons>(context->config, *context->workers);
  context->remote_catalog = std::make_unique<RemoteCatalog>(context->config.remote_catalog(),
                                                            JoinPath(state, "remote-catalog.json"));
  context->catalog = std::make_unique<CatalogSource>(
      ToStrings(context->config.catalog_dirs()),
      [&remote = *context->remote_catalog] { return remote.Overlay(Now()); });
  context->leases = std::make_unique<Leases>(JoinPath(state, "leases"));
  context->runs = std::make_unique<RunStore>(JoinPath(state, "runs.db"));
  context->store = std::make_unique<Store>(JoinPath(state, "store"));

  ASSIGN_OR_RETURN(context->database, Database::Open(JoinPath(state, "state.db")));
  if (const std::string& aside = context->database->kept_aside(); !aside.empty()) {
    Log(Level::kWarning, StrCat("state.db was damaged: it is kept as ", aside, ", and rebuilt"));
    context->warnings.push_back(StrCat(
        "the database was damaged, and was rebuilt from the generations; the old one is ", aside));
  }
  context->stacks = std::make_unique<Stacks>(JoinPath(state, "stacks"), *context->database);
  if (Status ready = context->PrepareForJob(); !ready.ok()) {
    if (context->unprepared.ok() && !BlamesDisk(ready, state)) return ready;
    Log(Level::kWarning, StrCat("no job can run: ", ready.message()));
  }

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

Status Context::CheckJobsCanRun() const {
  if (unprepared.ok()) return CheckWritable(config.state_dir());
  return WithHint(WithContext(unprepared, "the state folder was read-only or full at the start"),
                  "make it writable, with free space, and restart the daemon");
}

Status Context::PrepareForJob() {
  RETURN_IF_ERROR(CheckJobsCanRun());
  std::call_once(swept, Sweep, *this);
  Status made = MakeStateFolders(*this);
  if (made.ok()) made = workers->MakeWorkerDir(DownloadsDir());
  // `gc` and `rollback` must work on a full disk.
  return Is(Reason::kExhausted, made) ? absl::OkStatus() : made;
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
