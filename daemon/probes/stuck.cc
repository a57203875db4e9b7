#include "daemon/probes/stuck.h"

#include <poll.h>

namespace mlstack::probes {

bool StuckGpus::Has(const std::string& pci) {
  std::erase_if(pipes_, [](const auto& entry) {
    pollfd polled{.fd = entry.second->get()};
    return ::poll(&polled, 1, 0) > 0;
  });
  return pipes_.contains(pci);
}

}  // namespace mlstack::probes
