#include "tests/virtual_gpu/kfd.h"

#include <mutex>
#include <span>

#include "common/base/time.h"
#include "tests/virtual_gpu/events.h"
#include "tests/virtual_gpu/memory.h"
#include "tests/virtual_gpu/queue.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

struct QueueThreads {
  std::mutex mutex;
  std::map<uint32_t, std::jthread> by_id;
};

QueueThreads& AllQueues() {
  static auto* const kQueues = new QueueThreads();
  return *kQueues;
}

int GetVersion(kfd_ioctl_get_version_args& args) {
  // The last version whose events have no age.
  args = {.major_version = 1, .minor_version = 13};
  return 0;
}

int CreateQueue(kfd_ioctl_create_queue_args& args) {
  constexpr uint64_t kDoorbellPageOffset = uint64_t{3} << 62U;
  constexpr unsigned kGpuIdShift = 46;
  const auto serve =
      args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL ? ServeComputeQueue : ServeCopyQueue;
  if (args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE) NotModelled("a queue of PM4 packets");
  const std::lock_guard lock(AllQueues().mutex);
  args.queue_id = 0;
  while (AllQueues().by_id.contains(args.queue_id)) ++args.queue_id;
  args.doorbell_offset =
      kDoorbellPageOffset | uint64_t{args.gpu_id} << kGpuIdShift | args.queue_id * sizeof(uint64_t);
  AllQueues().by_id[args.queue_id] = std::jthread([args, serve](std::stop_token destroyed) {
    serve({.args = args, .gpu = GpuWithId(args.gpu_id), .destroyed = std::move(destroyed)});
  });
  return 0;
}

int DestroyQueue(kfd_ioctl_destroy_queue_args& args) {
  const std::lock_guard lock(AllQueues().mutex);
  return AllQueues().by_id.erase(args.queue_id) == 1 ? 0 : EINVAL;
}

int GetClockCounters(kfd_ioctl_get_clock_counters_args& args) {
  args.gpu_clock_counter = args.cpu_clock_counter = args.system_clock_counter = Now();
  args.system_clock_freq = 1'000'000'000;
  return 0;
}

// The address ranges are those of GFX9 and later.
int GetApertures(kfd_ioctl_get_process_apertures_new_args& args) {
  constexpr uint64_t kLds = uint64_t{1} << 48U;
  constexpr uint64_t kScratch = uint64_t{2} << 48U;
  const std::span apertures(
      &At<kfd_process_device_apertures>(args.kfd_process_device_apertures_ptr), args.num_of_nodes);
  args.num_of_nodes = std::min(apertures.size(), Gpus().size());
  for (size_t i = 0; i < args.num_of_nodes; ++i) {
    apertures[i] = {.lds_base = kLds,
                    .lds_limit = kLds + UINT32_MAX,
                    .scratch_base = kScratch,
                    .scratch_limit = kScratch + UINT32_MAX,
                    .gpuvm_base = 0x10000,
                    .gpuvm_limit = (uint64_t{1} << 47U) - 1,
                    .gpu_id = Gpus()[i].id};
  }
  return 0;
}

// All memory is within every virtual GPU's reach already.
int MapOrUnmapMemory(kfd_ioctl_map_memory_to_gpu_args& args) {
  args.n_success = args.n_devices;
  return 0;
}

// A negative mode asks for the present one.
int SetXnackMode(kfd_ioctl_set_xnack_mode_args& args) {
  if (args.xnack_enabled > 0) return EPERM;
  args.xnack_enabled = 0;
  return 0;
}

template <typename Arguments>
int Call(int (*handler)(Arguments&), void* argument) {
  return handler(*static_cast<Arguments*>(argument));
}

}  // namespace

int KfdIoctl(unsigned long request, void* argument) {
  // Newer than the kernel headers of Debian 12.
  constexpr unsigned kRuntimeEnable = 0x25;
  // As in the kernel, only the number counts: the arguments' sizes grow from version to version.
  switch (_IOC_NR(request)) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
      return Call(GetVersion, argument);
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
      return Call(CreateQueue, argument);
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
      return Call(DestroyQueue, argument);
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):
      return Call(GetClockCounters, argument);
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
      return Call(CreateEvent, argument);
    case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT):
      return Call(DestroyEvent, argument);
    case _IOC_NR(AMDKFD_IOC_SET_EVENT):
      return Call(SetEvent, argument);
    case _IOC_NR(AMDKFD_IOC_RESET_EVENT):
      return Call(ResetEvent, argument);
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
      return Call(WaitForEvents, argument);
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
      return Call(GetApertures, argument);
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
      return Call(AllocateMemory, argument);
    case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU):
      return Call(FreeMemory, argument);
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY):
      return Call(GetAvailableMemory, argument);
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):
      return Call(MapOrUnmapMemory, argument);
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
      return Call(SetXnackMode, argument);
    // These set up parts of a real GPU that the virtual one does without.
    case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
    case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE):
    case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
    case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG):
    case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
    case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
    case _IOC_NR(AMDKFD_IOC_ALLOC_QUEUE_GWS):
    case _IOC_NR(AMDKFD_IOC_SVM):
    case kRuntimeEnable:
      return 0;
    // This is how a kernel answers an ioctl that it lacks.
    default:
      return EINVAL;
  }
}

}  // namespace virtual_gpu
