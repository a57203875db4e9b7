// The calls of libdrm by which the runtime opens a render node and asks which chip is behind it.

#pragma GCC visibility push(default)
#include <amdgpu.h>
#include <xf86drm.h>
#pragma GCC visibility pop

#include <amdgpu_drm.h>
#include <fcntl.h>

#include <algorithm>
#include <array>

#include "tests/virtual_gpu/support.h"
#include "tests/virtual_gpu/topology.h"

struct amdgpu_device {
  int fd;
};

namespace {

struct Family {
  uint32_t first_target_version;
  uint32_t id;
};

// Newest first. The libdrm of Debian 12 has no names for these two.
constexpr uint32_t kFamilyGfx11 = 145;
constexpr uint32_t kFamilyGfx12 = 152;
constexpr auto kFamilies = std::to_array<Family>({{120000, kFamilyGfx12},
                                                  {110000, kFamilyGfx11},
                                                  {100000, AMDGPU_FAMILY_NV},
                                                  {0, AMDGPU_FAMILY_AI}});
constexpr auto kApuTargets =
    std::to_array<uint32_t>({90012, 100303, 100305, 100306, 110003, 110500, 110501});

std::string RenderNode(uint32_t minor) { return "/dev/dri/renderD" + std::to_string(minor); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

int drmOpenRender(int minor) { return ::open(RenderNode(minor).c_str(), O_RDWR | O_CLOEXEC); }

int drmClose(int fd) { return ::close(fd); }

int amdgpu_device_initialize(int fd, uint32_t* major, uint32_t* minor,
                             amdgpu_device_handle* device) {
  *major = 3;
  *minor = 61;
  *device = new amdgpu_device{.fd = ::fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device) {
  ::close(device->fd);
  delete device;
  return 0;
}

int amdgpu_device_get_fd(amdgpu_device_handle device) { return device->fd; }

// mlstack shows every result under this name, so none can be taken for a card's.
const char* amdgpu_get_marketing_name(amdgpu_device_handle /*device*/) {
  return "Virtual GPU, not hardware";
}

int amdgpu_query_gpu_info(amdgpu_device_handle device, amdgpu_gpu_info* info) {
  constexpr uint32_t kCounterKilohertz = 100'000;
  const std::string node = virtual_gpu::PathOf(device->fd);
  for (const virtual_gpu::Gpu& gpu : virtual_gpu::Gpus()) {
    if (RenderNode(gpu.render_minor) != node) continue;
    *info = {};
    info->family_id = std::ranges::find_if(kFamilies, [&](const Family& family) {
                        return gpu.target_version >= family.first_target_version;
                      })->id;
    if (std::ranges::count(kApuTargets, gpu.target_version) > 0)
      info->ids_flags = AMDGPU_IDS_FLAGS_FUSION;
    info->gpu_counter_freq = kCounterKilohertz;
    return 0;
  }
  return -ENODEV;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
