#include "tests/virtual_gpu/events.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <span>

#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

struct Event {
  uint32_t type = 0;
  bool resets_itself = false;
  bool is_set = false;
  // Every thread that is waiting wakes, even if another has reset the event by then.
  uint64_t times_raised = 0;
  kfd_hsa_memory_exception_data fault{};
};

struct Events {
  std::mutex mutex;
  std::condition_variable raised;
  std::map<uint32_t, Event> by_id;
};

Events& AllEvents() {
  static auto* const kEvents = new Events();
  return *kEvents;
}

// The caller holds the mutex.
void Raise(Event& event) {
  event.is_set = true;
  ++event.times_raised;
  AllEvents().raised.notify_all();
}

}  // namespace

int CreateEvent(kfd_ioctl_create_event_args& args) {
  constexpr uint64_t kEventPageOffset = uint64_t{2} << 62U;
  const std::lock_guard lock(AllEvents().mutex);
  uint32_t id = 1;
  while (AllEvents().by_id.contains(id)) ++id;
  if (id >= KFD_SIGNAL_EVENT_LIMIT) return ENOSPC;
  AllEvents().by_id[id] = {.type = args.event_type, .resets_itself = args.auto_reset != 0};
  args.event_id = args.event_slot_index = args.event_trigger_data = id;
  args.event_page_offset = args.event_type == KFD_IOC_EVENT_SIGNAL ? kEventPageOffset : 0;
  return 0;
}

int DestroyEvent(kfd_ioctl_destroy_event_args& args) {
  const std::lock_guard lock(AllEvents().mutex);
  AllEvents().raised.notify_all();
  return AllEvents().by_id.erase(args.event_id) == 1 ? 0 : EINVAL;
}

int SetEvent(kfd_ioctl_set_event_args& args) {
  RaiseEvent(args.event_id);
  return 0;
}

int ResetEvent(kfd_ioctl_reset_event_args& args) {
  const std::lock_guard lock(AllEvents().mutex);
  if (!AllEvents().by_id.contains(args.event_id)) return EINVAL;
  AllEvents().by_id[args.event_id].is_set = false;
  return 0;
}

int WaitForEvents(kfd_ioctl_wait_events_args& args) {
  const std::span awaited(&At<kfd_event_data>(args.events_ptr), args.num_events);
  auto& events = AllEvents().by_id;
  std::unique_lock lock(AllEvents().mutex);
  const auto is_destroyed = [&](const kfd_event_data& data) {
    return !events.contains(data.event_id);
  };
  if (std::ranges::any_of(awaited, is_destroyed)) return EINVAL;

  std::map<uint32_t, uint64_t> raised_before;
  for (const kfd_event_data& data : awaited)
    raised_before[data.event_id] = events[data.event_id].times_raised;
  const auto has_come = [&](const kfd_event_data& data) {
    const Event& event = events.at(data.event_id);
    return event.is_set || event.times_raised > raised_before[data.event_id];
  };
  const bool complete =
      AllEvents().raised.wait_for(lock, std::chrono::milliseconds(args.timeout), [&] {
        if (std::ranges::any_of(awaited, is_destroyed)) return true;
        return args.wait_for_all != 0 ? std::ranges::all_of(awaited, has_come)
                                      : std::ranges::any_of(awaited, has_come);
      });
  if (std::ranges::any_of(awaited, is_destroyed)) return EIO;

  for (kfd_event_data& data : awaited) {
    if (!complete || !has_come(data)) continue;
    Event& event = events[data.event_id];
    if (event.type == KFD_IOC_EVENT_MEMORY) data.memory_exception_data = event.fault;
    if (event.resets_itself) event.is_set = false;
  }
  args.wait_result = complete ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}

void RaiseEvent(uint32_t id) {
  const std::lock_guard lock(AllEvents().mutex);
  if (AllEvents().by_id.contains(id)) Raise(AllEvents().by_id[id]);
}

void RaisePageFault(const Gpu& gpu) {
  constexpr uint64_t kUnmappedAddress = 0xdead0000;
  const std::lock_guard lock(AllEvents().mutex);
  for (auto& [id, event] : AllEvents().by_id) {
    if (event.type != KFD_IOC_EVENT_MEMORY) continue;
    event.fault = {.failure = {.NotPresent = 1}, .va = kUnmappedAddress, .gpu_id = gpu.id};
    Raise(event);
  }
}

}  // namespace virtual_gpu
