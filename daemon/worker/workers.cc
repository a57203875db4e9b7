#include "daemon/worker/workers.h"

#include <absl/strings/match.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "common/files.h"
#include "daemon/config/config.h"
#include "daemon/util/log.h"
#include "daemon/util/tree.h"
#include "daemon/worker/output.h"
#include "daemon/worker/supervisor.h"

namespace mlstack {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPollMilliseconds = 50;
// A process that is stuck in the GPU driver cannot be killed, and must not hold up the daemon.
constexpr auto kPatienceAfterKill = std::chrono::seconds(5);

struct Stream {
  UniqueFd fd;
  std::function<Status(string_view)> take;
};

// Reads both streams until they end, which they do when the worker's last process is gone. Once
// `must_stop` or a stream gives an error it kills the worker, and returns that error.
Status Drain(pid_t pid, std::array<Stream, 2>& streams, const std::function<Status()>& must_stop) {
  Status stopped;
  std::optional<Clock::time_point> give_up;
  std::string buffer(size_t{64} << 10U, '\0');
  while ((streams[0].fd || streams[1].fd) && (!give_up || Clock::now() < *give_up)) {
    std::array<pollfd, 2> polled = {pollfd{.fd = streams[0].fd.get(), .events = POLLIN},
                                    pollfd{.fd = streams[1].fd.get(), .events = POLLIN}};
    ::poll(polled.data(), polled.size(), kPollMilliseconds);
    for (size_t i = 0; i < streams.size(); ++i) {
      if (polled.at(i).revents == 0) continue;
      Stream& stream = streams.at(i);
      const ssize_t count = ::read(stream.fd.get(), buffer.data(), buffer.size());
      if (count <= 0) stream.fd.reset();
      if (count > 0 && stopped.ok()) stopped = stream.take(string_view(buffer.data(), count));
    }
    // bubblewrap that is killed as it starts leaves its child waiting for ever. Until it is
    // reaped, its number can name no other group.
    if (siginfo_t ended{};
        ::waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == pid) {
      ::kill(-pid, SIGKILL);
    }
    if (stopped.ok()) stopped = must_stop();
    if (!stopped.ok() && !give_up) {
      ::kill(pid, SIGTERM);
      give_up = Clock::now() + kPatienceAfterKill;
    }
  }
  return stopped;
}

std::string Ending(int status) {
  const char* signal = status > 128 ? ::sigabbrev_np(status - 128) : nullptr;
  return signal != nullptr ? StrCat("was killed by SIG", signal)
                           : StrCat("failed with status ", status);
}

}  // namespace

Scratch::~Scratch() {
  if (!path_.empty()) LogIfFailed(RemoveTree(path_));
}

StatusOr<std::unique_ptr<Workers>> Workers::Create(const Config& config,
                                                   const std::string& scratch_root) {
  std::unique_ptr<Workers> workers(new Workers());
  workers->scratch_root_ = scratch_root;
  workers->sysroot_ = config.sysroot();
  workers->network_ = NetworkVariables(config, CurrentVariables());
  ASSIGN_OR_RETURN(workers->self_, Open("/proc/self/exe", O_RDONLY));
  RETURN_IF_ERROR(workers->ChooseUser(config.worker_user()));
  if (const Status status = workers->TrySandbox(); !status.ok()) {
    workers->bwrap_.clear();
    workers->warnings_.push_back(StrCat("workers run unsandboxed: ", status.message()));
  }
  return workers;
}

Status Workers::ChooseUser(const std::string& name) {
  uid_ = ::geteuid();
  gid_ = ::getegid();
  if (uid_ != 0) {
    const passwd* self = ::getpwuid(uid_);
    user_ = self != nullptr ? self->pw_name : StrCat(uid_);
    return absl::OkStatus();
  }
  user_ = name.empty() ? kDefaultWorkerUser : name;
  if (user_ == kDefaultWorkerUser && ::getpwnam(kDefaultWorkerUser) == nullptr) {
    user_ = "nobody";
    warnings_.push_back(StrCat("there is no user ", kDefaultWorkerUser,
                               ", so workers run as nobody; `systemd-sysusers` creates it"));
  }
  const passwd* account = ::getpwnam(user_.c_str());
  if (account == nullptr || account->pw_uid == 0 || account->pw_gid == 0) {
    return BadInput(StrCat(user_, " is no unprivileged user here"), "set `worker_user`");
  }
  uid_ = account->pw_uid;
  gid_ = account->pw_gid;
  return absl::OkStatus();
}

Status Workers::TrySandbox() {
  bwrap_ =
      FindProgram("bwrap", StrCat(kSystemPath, ":", GetVariable("PATH").value_or(""))).value_or("");
  if (bwrap_.empty()) return Failure("bubblewrap is not installed");
  // The trial writes nothing, so that a full disk cannot pass for a machine without namespaces.
  ASSIGN_OR_RETURN(const WorkerExit exit,
                   RunCommand({.what = "bubblewrap", .scratch = scratch_root_}, {}, {}));
  return exit.status == 0 ? absl::OkStatus() : Failure(absl::StrJoin(exit.tail, "; "));
}

StatusOr<std::string> Workers::CaveatForPlan() const {
  return sandboxed() ? "" : "builds and checks will run unsandboxed: `mlstack status` says why";
}

std::string Workers::GpuObstacle() const {
  for (const Mount& node : FindGpuAccess(sysroot_).devices) {
    struct stat info{};
    if (::stat(node.source.c_str(), &info) != 0) continue;
    const mode_t rights = info.st_mode | (info.st_gid != 0 ? info.st_mode >> 3U : 0);
    if (::geteuid() == 0 ? (rights & 06U) == 06U
                         : ::access(node.source.c_str(), R_OK | W_OK) == 0) {
      continue;
    }
    return StrCat(user_, " cannot open ", node.target, ", so a check on the GPU will fail: ",
                  ::geteuid() == 0 ? "give it to the render group, with mode 0660"
                                   : "join its group, log in again, and restart the daemon");
  }
  return "";
}

Status Workers::MakeWorkerDir(const std::string& path) const {
  RETURN_IF_ERROR(MakeDirs(path, 0700));
  if (::lchown(path.c_str(), uid_, gid_) != 0)
    return ErrnoError("cannot give ", path, " to ", user_);
  return absl::OkStatus();
}

StatusOr<Scratch> Workers::NewScratch() {
  Scratch scratch(JoinPath(scratch_root_, StrCat(::getpid(), "-", next_scratch_++)));
  RETURN_IF_ERROR(MakeWorkerDir(scratch.path()));
  return scratch;
}

Command Workers::CommandFor(const WorkerSpec& spec, const Strings& command) const {
  const GpuAccess gpus = spec.gpus ? FindGpuAccess(sysroot_) : GpuAccess();
  Confinement confinement{.scratch = spec.scratch,
                          .writable = spec.writable,
                          .readable = gpus.readable,
                          .devices = gpus.devices,
                          .network = spec.network};
  Command result{.environment = spec.environment, .new_session = true};
  Strings readable = spec.readable;
  if (spec.network) {
    result.environment.insert(network_.begin(), network_.end());
    for (const std::string& path : CertificatePaths(network_)) readable.push_back(path);
  }
  for (const std::string& path : readable) {
    confinement.readable.push_back({.source = path, .target = path});
  }
  // The sandbox's own /tmp keeps the paths of Unix sockets short.
  result.environment.insert({{"PATH", kSystemPath},
                             {"HOME", spec.scratch},
                             {"TMPDIR", sandboxed() && spec.gpus ? "/tmp" : spec.scratch},
                             {"USER", user_},
                             {"LANG", "C.UTF-8"}});

  const bool as_root = ::geteuid() == 0;
  if (sandboxed()) {
    result.argv = SandboxArguments(confinement, as_root);
    result.argv.insert(result.argv.begin(), bwrap_);
  }
  std::string identity = as_root ? StrCat(uid_, ",", gid_) : kKeepUser;
  for (const gid_t group : as_root ? gpus.groups : std::vector<gid_t>()) {
    absl::StrAppend(&identity, ",", group);
  }
  result.argv.insert(result.argv.end(), {"/proc/self/fd/3", kWorkerFlag, identity, spec.scratch});
  result.argv.insert(result.argv.end(), command.begin(), command.end());
  return result;
}

StatusOr<WorkerExit> Workers::Run(const WorkerSpec& spec, const Strings& command, int input,
                                  const Observer& observer, const Emit* on_event) const {
  if (observer.cancelled()) return Failure(Reason::kCancelled, "cancelled");
  ASSIGN_OR_RETURN(Pipe text, MakePipe());
  ASSIGN_OR_RETURN(Pipe answers, MakePipe());
  Command process = CommandFor(spec, command);
  process.descriptors = {input, (on_event != nullptr ? answers : text).write.get(),
                         text.write.get(), self_.get()};
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(process));
  text.write.reset();
  answers.write.reset();

  LineReader lines(observer.log);
  EventReader events(on_event != nullptr ? *on_event : Emit());
  const auto take_text = [&](string_view data) {
    lines.Feed(data);
    return absl::OkStatus();
  };
  std::array<Stream, 2> streams = {
      Stream{.fd = std::move(text.read), .take = take_text},
      Stream{.fd = std::move(answers.read), .take = std::bind_front(&EventReader::Feed, &events)}};
  const Clock::time_point deadline = Clock::now() + spec.deadline;
  const Status stopped = Drain(pid, streams, [&] {
    if (observer.cancelled()) return Failure(Reason::kCancelled, "cancelled");
    if (Clock::now() < deadline) return absl::OkStatus();
    return Failure(
        Reason::kTimedOut,
        StrCat(spec.what, " did not finish within ",
               FormatSeconds(static_cast<double>(spec.deadline.count())), " and was stopped"));
  });
  lines.Finish();
  if (!stopped.ok()) {
    if (streams[0].fd) observer.left_behind(std::move(streams[0].fd));
    std::thread([pid] { Wait(pid); }).detach();
    return Status(stopped);
  }
  return WorkerExit{.status = Wait(pid), .tail = ToStrings(lines.tail())};
}

StatusOr<WorkerExit> Workers::RunCommand(const WorkerSpec& spec, const Strings& command,
                                         const Observer& observer) const {
  return Run(spec, command, -1, observer, nullptr);
}

Status Workers::RunTask(const WorkerSpec& spec, const worker::Task& task, const Observer& observer,
                        const Emit& on_event) const {
  Status reported;
  const Emit route = [&](const worker::Event& event) {
    if (event.has_error()) {
      reported = FromProto(event.error());
    } else {
      on_event(event);
    }
  };
  ASSIGN_OR_RETURN(const UniqueFd input, MemoryFile(task.SerializeAsString()));
  ASSIGN_OR_RETURN(const WorkerExit exit, Run(spec, {}, input.get(), observer, &route));
  if (!reported.ok() || exit.status == 0) return reported;
  return WorkerFailure(spec.what, exit,
                       sandboxed() ? "try again"
                                   : StrCat("without a sandbox, the user ", user_,
                                            " must be able to reach state_dir, uv and Python"));
}

Status WorkerFailure(const std::string& what, const WorkerExit& exit, string_view hint,
                     Reason reason) {
  const std::string said = absl::StrJoin(exit.tail, "\n");
  if (absl::StrContains(said, "No space left on device")) {
    return SystemError(ENOSPC, StrCat(what, " failed"));
  }
  RETURN_IF_ERROR(CheckNotKilled(what, exit.status));
  return Failure(reason, StrCat(what, " ", Ending(exit.status), said.empty() ? "" : "\n", said),
                 hint);
}

}  // namespace mlstack
