// KFD's events, by which the driver wakes the runtime's threads. Functions that stand for an ioctl
// return 0 or an errno.
#pragma once

#include <linux/kfd_ioctl.h>

#include <cstdint>

#include "tests/virtual_gpu/topology.h"

namespace virtual_gpu {

int CreateEvent(kfd_ioctl_create_event_args& args);
int DestroyEvent(kfd_ioctl_destroy_event_args& args);
int SetEvent(kfd_ioctl_set_event_args& args);
int ResetEvent(kfd_ioctl_reset_event_args& args);
int WaitForEvents(kfd_ioctl_wait_events_args& args);

// What an interrupt from a queue does.
void RaiseEvent(uint32_t id);
// Tells the runtime that this GPU has touched an address that is not mapped.
void RaisePageFault(const Gpu& gpu);

}  // namespace virtual_gpu
