#include "daemon/jobs/sandbox/seccomp.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstddef>
#include <vector>

#include "common/base/files.h"

namespace mlstack::jobs {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t kArchitecture = 0;
#endif

constexpr int kOwnTtl = 255;
constexpr uint32_t kSocketTypeBits = 0xf;
constexpr uint32_t kX32Bit = 0x40000000;

// A seccomp program, built as a list of rules. The first rule that matches decides.
class CallFilter {
 public:
  // Holds if the word at `offset` of seccomp_data, under `mask`, is `value`.
  struct Test {
    uint32_t offset;
    uint32_t value;
    uint32_t mask = UINT32_MAX;
  };
  static Test Call(uint32_t number, uint32_t mask = UINT32_MAX) {
    return {.offset = offsetof(seccomp_data, nr), .value = number, .mask = mask};
  }
  // Tests the lower 32 bits of an argument, which is all of an int.
  static Test Argument(size_t index, uint32_t value, uint32_t mask = UINT32_MAX) {
    return {.offset = static_cast<uint32_t>(offsetof(seccomp_data, args) + (8 * index)),
            .value = value,
            .mask = mask};
  }

  // Refuses the calls of other architectures, which number them differently.
  CallFilter()
      : code_{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
              BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kArchitecture, 1, 0),
              BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)} {}

  void Add(std::initializer_list<Test> tests, uint32_t action) {
    auto rest = static_cast<uint8_t>((3 * tests.size()) + 1);
    for (const Test& test : tests) {
      rest -= 3;
      code_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, test.offset));
      code_.push_back(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, test.mask));
      code_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, test.value, 0, rest));
    }
    code_.push_back(BPF_STMT(BPF_RET | BPF_K, action));
  }

  int Install(unsigned int flags) {
    const sock_fprog program{.len = static_cast<uint16_t>(code_.size()), .filter = code_.data()};
    return static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
  }

 private:
  std::vector<sock_filter> code_;
};

CallFilter FilterFor(const CallLimits& limits, uint32_t for_tcp) {
  constexpr uint32_t kAllow = SECCOMP_RET_ALLOW;
  constexpr uint32_t kDeny = SECCOMP_RET_ERRNO | EACCES;
  constexpr uint32_t kAbsent = SECCOMP_RET_ERRNO | ENOSYS;
  using F = CallFilter;
  CallFilter filter;
  filter.Add({F::Call(kX32Bit, kX32Bit)}, kAbsent);
  // io_uring can create sockets without the calls below.
  filter.Add({F::Call(SYS_io_uring_setup)}, kAbsent);
  if (!limits.truncation) filter.Add({F::Call(SYS_truncate)}, kDeny);

  const F::Test socket = F::Call(SYS_socket);
  const F::Test pair = F::Call(SYS_socketpair);
  const F::Test local = F::Argument(0, AF_UNIX);
  const F::Test stream = F::Argument(1, SOCK_STREAM, kSocketTypeBits);
  if (limits.unix_sockets) filter.Add({socket, local}, kAllow);
  if (limits.unix_sockets) filter.Add({pair, local}, kAllow);
  // Datagram pairs are denied, since such a socket could send to any other socket.
  filter.Add({pair, local, stream}, kAllow);
  filter.Add({pair, local, F::Argument(1, SOCK_SEQPACKET, kSocketTypeBits)}, kAllow);
  filter.Add({pair}, kDeny);
  // For listing the interfaces.
  filter.Add({socket, F::Argument(0, AF_NETLINK), F::Argument(2, NETLINK_ROUTE)}, kAllow);
  for (const uint32_t protocol : {IPPROTO_IP, IPPROTO_TCP})
    filter.Add({socket, F::Argument(0, AF_INET), stream, F::Argument(2, protocol)}, for_tcp);
  // Programs then fall back to IPv4.
  filter.Add({socket, F::Argument(0, AF_INET6)}, SECCOMP_RET_ERRNO | EAFNOSUPPORT);
  filter.Add({socket}, kDeny);

  // These options would lift a socket's limits, or send data before a connection is made.
  using Option = std::pair<uint32_t, uint32_t>;
  for (const auto& [level, name] :
       {Option{IPPROTO_IP, IP_MINTTL}, Option{SOL_SOCKET, SO_BINDTODEVICE},
        Option{SOL_SOCKET, SO_BINDTOIFINDEX}, Option{IPPROTO_TCP, TCP_FASTOPEN_CONNECT}})
    filter.Add({F::Call(SYS_setsockopt), F::Argument(1, level), F::Argument(2, name)}, kDeny);
  for (const auto& [call, flags] :
       {Option{SYS_sendto, 3}, Option{SYS_sendmsg, 2}, Option{SYS_sendmmsg, 3}})
    filter.Add({F::Call(call), F::Argument(flags, MSG_FASTOPEN, MSG_FASTOPEN)}, kDeny);
  filter.Add({}, kAllow);
  return filter;
}

UniqueFd LoopbackSocket(uint32_t flags) {
  // With this default TTL, the machine's own services would pass for the worker's.
  if (ReadNumber("/proc/sys/net/ipv4/ip_default_ttl") == kOwnTtl) return {};
  UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | (flags & SOCK_NONBLOCK), 0));
  const auto set = [&](int level, int name, int value) {
    return ::setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
  };
  // A refusal (RST) has the usual TTL and is dropped, so a failed connect must time out soon.
  const bool bound = ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) == 0 &&
                     set(IPPROTO_IP, IP_TTL, kOwnTtl) && set(IPPROTO_IP, IP_MINTTL, kOwnTtl) &&
                     set(IPPROTO_TCP, TCP_SYNCNT, 2);
  return bound ? std::move(socket) : UniqueFd();
}

}  // namespace

StatusOr<UniqueFd> RestrictCalls(const CallLimits& limits) {
  if (kArchitecture == 0) return Failure("there is no seccomp filter for this architecture");
  UniqueFd requests(
      FilterFor(limits, SECCOMP_RET_USER_NOTIF).Install(SECCOMP_FILTER_FLAG_NEW_LISTENER));
  // A process can have only one listener, and a container's runtime may be that.
  if (!requests && FilterFor(limits, SECCOMP_RET_ERRNO | EACCES).Install(0) != 0)
    return ErrnoError("cannot use seccomp");
  return requests;
}

void GiveLoopbackSocket(int requests) {
  seccomp_notif request{};
  if (::ioctl(requests, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return;
  const auto flags = static_cast<uint32_t>(request.data.args[1]);
  const UniqueFd socket = LoopbackSocket(flags);
  seccomp_notif_addfd gift{.id = request.id,
                           .flags = SECCOMP_ADDFD_FLAG_SEND,
                           .srcfd = static_cast<uint32_t>(socket.get()),
                           .newfd_flags = (flags & SOCK_CLOEXEC) != 0 ? O_CLOEXEC : 0U};
  if (socket && ::ioctl(requests, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) >= 0) return;
  seccomp_notif_resp refusal{.id = request.id, .error = -EACCES};
  ::ioctl(requests, SECCOMP_IOCTL_NOTIF_SEND, &refusal);
}

}  // namespace mlstack::jobs
