#include "daemon/jobs/sandbox/supervisor.h"

#include <absl/strings/str_split.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <mutex>

#include "common/base/files.h"
#include "common/base/process.h"
#include "daemon/jobs/sandbox/landlock.h"
#include "daemon/jobs/sandbox/namespaces.h"
#include "daemon/jobs/sandbox/seccomp.h"

namespace mlstack::jobs {
namespace {

constexpr int kCannotStart = 126;
constexpr int kOrderDescriptor = 4;
constexpr int kStartedDescriptor = 5;

Status DropPrivilege(const supervisor::Order& order) {
  if (order.has_identity()) {
    const uid_t uid = order.identity().uid();
    const gid_t gid = order.identity().gid();
    const auto& groups = order.identity().groups();
    if (uid == 0) return BadInput("a worker cannot run as root");
    if (::setgroups(groups.size(), groups.data()) != 0 || ::setresgid(gid, gid, gid) != 0 ||
        ::setresuid(uid, uid, uid) != 0) {
      return ErrnoError("cannot become user ", uid);
    }
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  if (::syscall(SYS_capset, &header, none.data()) != 0 ||
      ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
    return ErrnoError("cannot give up privilege");
  return absl::OkStatus();
}

// A message of one byte, which carries a descriptor between the child and the supervisor.
class DescriptorMessage {
 public:
  static void Send(int channel, int descriptor) {
    DescriptorMessage carrier;
    cmsghdr* header = CMSG_FIRSTHDR(&carrier.message_);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
    ::sendmsg(channel, &carrier.message_, MSG_NOSIGNAL);
  }

  static UniqueFd Receive(int channel) {
    DescriptorMessage carrier;
    int descriptor = -1;
    if (::recvmsg(channel, &carrier.message_, 0) == 1 &&
        CMSG_FIRSTHDR(&carrier.message_) != nullptr)
      std::memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&carrier.message_)), sizeof(int));
    return UniqueFd(descriptor);
  }

 private:
  char byte_ = 0;
  iovec data_{.iov_base = &byte_, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_{.msg_iov = &data_,
                  .msg_iovlen = 1,
                  .msg_control = control_.data(),
                  .msg_controllen = control_.size()};
};

Status Restrict(const supervisor::Restrictions& limits, int supervisor) {
  Status status = RestrictFiles(limits);
  if (!limits.network()) {
    const int version = LandlockVersion();
    const auto requests =
        RestrictCalls({.unix_sockets = version >= kLandlockOfUnixSockets ||
                                       limits.needs_unix_sockets() || limits.best_effort(),
                       .truncation = version >= 3 || limits.best_effort()});
    if (requests.ok() && *requests) DescriptorMessage::Send(supervisor, requests->get());
    status.Update(requests.status());
  }
  return limits.best_effort() ? absl::OkStatus() : status;
}

int CannotStart(const Status& status) {
  WriteAll(STDERR_FILENO, StrCat(status.message(), "\n"), "the log").IgnoreError();
  return kCannotStart;
}

Status Confine(const supervisor::Order& order, const Namespaces& sandbox, int supervisor) {
  RETURN_IF_ERROR(sandbox.Join());
  RETURN_IF_ERROR(DropPrivilege(order));
  if (order.has_restrictions()) RETURN_IF_ERROR(Restrict(order.restrictions(), supervisor));
  return WriteAll(kStartedDescriptor, "1", "the daemon");
}

int RunChild(const supervisor::Order& order, TaskRunner run_task, const Namespaces& sandbox,
             int supervisor) {
  if (const Status status = Confine(order, sandbox, supervisor); !status.ok())
    return CannotStart(status);
  ::closefrom(STDERR_FILENO + 1);
  ::umask(022);
  ::clearenv();
  for (const std::string& assignment : order.environment()) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(assignment, absl::MaxSplits('=', 1));
    ::setenv(parts.first.c_str(), parts.second.c_str(), 1);
  }
  if (::chdir(order.folder().c_str()) != 0)
    return CannotStart(ErrnoError("the worker's user cannot enter ", order.folder()));
  if (order.command().empty()) return run_task();
  return CannotStart(SystemError(Exec(ToStrings(order.command()), CurrentVariables()),
                                 StrCat("cannot run ", order.command(0))));
}

// Orphans are reparented to this process, so killing its children repeatedly reaches them all.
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

// Blocks the signal, and returns a descriptor that is readable while the signal is pending.
UniqueFd WatchSignal(int number) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return UniqueFd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

// Runs the child and returns its exit status, or 128 + SIGTERM once `stop` is readable.
int Supervise(const supervisor::Order& order, TaskRunner run_task, const Namespaces& sandbox,
              int stop) {
  const UniqueFd deaths = WatchSignal(SIGCHLD);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return CannotStart(ErrnoError("cannot make a socket"));
  const pid_t child = ::fork();
  if (child < 0) return CannotStart(ErrnoError("cannot start a process"));
  if (child == 0) {
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::_exit(RunChild(order, run_task, sandbox, ends[1]));
  }
  ::close(ends[1]);
  UniqueFd channel(ends[0]);
  UniqueFd requests;
  // bubblewrap stays unreaped, so that its pid cannot be reused before its group is killed.
  const pid_t reaped = order.bubblewrap().empty() ? -1 : child;
  while (true) {
    std::array<pollfd, 4> events = {pollfd{.fd = stop, .events = POLLIN},
                                    pollfd{.fd = deaths.get(), .events = POLLIN},
                                    pollfd{.fd = channel.get(), .events = POLLIN},
                                    pollfd{.fd = requests.get(), .events = POLLIN}};
    ::poll(events.data(), events.size(), -1);
    if (events[0].revents != 0) return 128 + SIGTERM;
    if (signalfd_siginfo death{};
        events[1].revents != 0 && ::read(deaths.get(), &death, sizeof(death)) > 0) {
      int status = 0;
      for (pid_t dead = 0; (dead = ::waitpid(reaped, &status, WNOHANG)) > 0;) {
        if (dead == child) return ShellStatus(status);
      }
    }
    if (events[2].revents != 0) {
      requests = DescriptorMessage::Receive(channel.get());
      channel.reset();
    }
    if ((events[3].revents & POLLIN) != 0) {
      GiveLoopbackSocket(requests.get());
    } else if (events[3].revents != 0) {
      requests.reset();
    }
  }
}

}  // namespace

int SupervisorMain(const Strings& arguments, TaskRunner run_task) {
  supervisor::Order order;
  if (!arguments.empty() || !order.ParseFromFileDescriptor(kOrderDescriptor)) return kCannotStart;
  ::prctl(PR_SET_NAME, "mlstack-worker");
  const UniqueFd stop = WatchSignal(SIGTERM);
  Namespaces sandbox;
  // In a user's sandbox this is process 1, and the kernel kills the rest when it ends.
  if (::getpid() == 1) return Supervise(order, run_task, sandbox, stop.get());
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (order.bubblewrap().empty()) {
    const int status = Supervise(order, run_task, sandbox, stop.get());
    KillDescendants();
    return status;
  }
  const Status made = sandbox.Make(ToStrings(order.bubblewrap()), stop.get());
  const int status =
      made.ok() ? Supervise(order, run_task, sandbox, stop.get()) : CannotStart(made);
  sandbox.Kill();
  while (::wait(nullptr) > 0 || errno == EINTR) {
  }
  return status;
}

}  // namespace mlstack::jobs
