#include "daemon/worker/supervisor.h"

#include <absl/strings/str_split.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <mutex>

#include "common/files.h"
#include "common/process.h"
#include "daemon/audit/audit_task.h"
#include "daemon/audit/inspect_task.h"
#include "daemon/net/fetch_task.h"
#include "daemon/remote/get_task.h"
#include "daemon/resolve/indexes.h"
#include "daemon/resolve/resolve_task.h"
#include "daemon/store/unpack_task.h"
#include "daemon/telemetry/post_task.h"

namespace mlstack {
namespace {

constexpr int kCannotStart = 126;

Status DropPrivilege(const std::string& identity) {
  if (identity != kKeepUser) {
    std::vector<gid_t> ids;
    for (const string_view number : absl::StrSplit(identity, ',')) {
      ids.push_back(ParseUnsigned(number).value_or(0));
    }
    if (ids.size() < 2 || ids[0] == 0) return BadInput("a worker cannot run as root");
    if (::setgroups(ids.size() - 2, ids.data() + 2) != 0 ||
        ::setresgid(ids[1], ids[1], ids[1]) != 0 || ::setresuid(ids[0], ids[0], ids[0]) != 0) {
      return ErrnoError("cannot become user ", ids[0]);
    }
  }
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return ErrnoError("cannot give up privilege");
  return absl::OkStatus();
}

Status Dispatch(const worker::Task& task, const Emit& emit) {
  switch (task.task_case()) {
    case worker::Task::kList:
      return RunList(task.list(), emit);
    case worker::Task::kResolve:
      return RunResolve(task.resolve(), emit);
    case worker::Task::kFetch:
      return RunFetch(task.fetch(), emit);
    case worker::Task::kUnpack:
      return RunUnpack(task.unpack());
    case worker::Task::kAudit:
      return RunAudit(task.audit(), emit);
    case worker::Task::kInspect:
      return RunInspect(task.inspect(), emit);
    case worker::Task::kGet:
      return RunGet(task.get(), emit);
    case worker::Task::kPost:
      return RunPost(task.post());
    case worker::Task::TASK_NOT_SET:
      break;
  }
  return absl::OkStatus();
}

int RunBuiltinTask() {
  (void)std::signal(SIGPIPE, SIG_IGN);
  std::mutex mutex;
  const Emit emit = [&mutex](const worker::Event& event) {
    const std::lock_guard lock(mutex);
    google::protobuf::util::SerializeDelimitedToFileDescriptor(event, STDOUT_FILENO);
  };
  worker::Task task;
  const Status status = task.ParseFromFileDescriptor(STDIN_FILENO)
                            ? Dispatch(task, emit)
                            : Failure(Reason::kInternal, "a worker cannot read its task");
  if (status.ok()) return 0;
  worker::Event event;
  *event.mutable_error() = ToProto(status);
  emit(event);
  return 1;
}

int RunChild(const Strings& arguments) {
  ::closefrom(STDERR_FILENO + 1);
  ::umask(022);
  const Strings command(arguments.begin() + 2, arguments.end());
  Status status = DropPrivilege(arguments[0]);
  if (status.ok() && ::chdir(arguments[1].c_str()) != 0) {
    status = ErrnoError("the worker's user cannot enter ", arguments[1]);
  }
  if (status.ok() && command.empty()) return RunBuiltinTask();
  if (status.ok()) {
    status = SystemError(Exec(command, CurrentVariables()), StrCat("cannot run ", command[0]));
  }
  WriteAll(STDERR_FILENO, StrCat(status.message(), "\n"), "the log").IgnoreError();
  return kCannotStart;
}

// Orphans come to this process, so killing its children over and over reaches them all.
void KillDescendants() {
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    for (const std::string& name : ListDir("/proc")) {
      const auto pid = static_cast<pid_t>(ParseUnsigned(name).value_or(0));
      const auto facts = pid > 0 ? ReadProcessFacts(pid) : std::nullopt;
      if (facts && facts->parent == ::getpid()) {
        ::kill(pid, SIGKILL);
        ::waitpid(pid, nullptr, 0);
      }
    }
  }
}

}  // namespace

int SupervisorMain(const Strings& arguments) {
  if (arguments.size() < 2) return kCannotStart;
  ::prctl(PR_SET_NAME, "mlstack-worker");
  // In a sandbox this is process 1, and the kernel kills the rest when it ends.
  const bool sandboxed = ::getpid() == 1;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGTERM);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  if (!sandboxed) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  }

  const pid_t child = ::fork();
  if (child < 0) return kCannotStart;
  if (child == 0) {
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    ::_exit(RunChild(arguments));
  }
  std::optional<int> result;
  while (!result) {
    if (::sigwaitinfo(&signals, nullptr) == SIGTERM) result = 128 + SIGTERM;
    int status = 0;
    for (pid_t dead = 0; (dead = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (dead == child) result = ShellStatus(status);
    }
  }
  if (!sandboxed) KillDescendants();
  return *result;
}

}  // namespace mlstack
