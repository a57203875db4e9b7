#include "daemon/health/sysfs/uevents.h"

#include <absl/strings/str_split.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>

#include "common/base/status.h"

namespace mlstack::health {

UniqueFd OpenUevents() {
  UniqueFd fd(
      ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl kernel{.nl_family = AF_NETLINK, .nl_groups = 1};
  if (::bind(fd.get(), reinterpret_cast<const sockaddr*>(&kernel), sizeof(kernel)) != 0) fd.reset();
  return fd;
}

bool TakeUevents(int socket) {
  bool relevant = false;
  std::array<char, 8192> notice{};
  while (true) {
    const ssize_t size = ::recv(socket, notice.data(), notice.size(), 0);
    // After an overflow, what was lost may have been anything.
    if (size < 0) return relevant || errno == ENOBUFS;
    for (const string_view field : absl::StrSplit(string_view(notice.data(), size), '\0')) {
      relevant |= field == "SUBSYSTEM=pci" || field == "SUBSYSTEM=drm" || field == "SUBSYSTEM=kfd";
    }
  }
}

}  // namespace mlstack::health
