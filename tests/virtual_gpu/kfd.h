#pragma once

namespace virtual_gpu {

// Answers an ioctl on /dev/kfd. Returns 0 or an errno.
int KfdIoctl(unsigned long request, void* argument);

}  // namespace virtual_gpu
