// Serves a queue of AQL packets, which launch kernels and wait for signals.

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>

#include <algorithm>
#include <cstddef>

#include "common/base/time.h"
#include "tests/virtual_gpu/dispatch.h"
#include "tests/virtual_gpu/events.h"
#include "tests/virtual_gpu/queue.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

std::atomic_ref<int64_t> ValueOf(hsa_signal_t signal) {
  return Shared<int64_t>(signal.handle + offsetof(amd_signal_t, value));
}

void Complete(hsa_signal_t signal, uint64_t began) {
  if (signal.handle == 0) return;
  auto& fields = At<amd_signal_t>(signal.handle);
  fields.start_ts = began;
  fields.end_ts = Now();
  // The runtime may destroy the signal as soon as it sees the new value.
  const bool interrupts = fields.event_mailbox_ptr != 0;
  const uint32_t event = fields.event_id;
  --ValueOf(signal);
  if (interrupts) RaiseEvent(event);
}

bool IsSatisfied(const hsa_barrier_and_packet_t& barrier) {
  return std::ranges::all_of(barrier.dep_signal, [](hsa_signal_t signal) {
    return signal.handle == 0 || ValueOf(signal) == 0;
  });
}

bool IsSatisfied(const hsa_amd_barrier_value_packet_t& barrier) {
  if (barrier.signal.handle == 0) return true;
  const int64_t value = ValueOf(barrier.signal) & barrier.mask;
  switch (barrier.cond) {
    case HSA_SIGNAL_CONDITION_EQ:
      return value == barrier.value;
    case HSA_SIGNAL_CONDITION_NE:
      return value != barrier.value;
    case HSA_SIGNAL_CONDITION_LT:
      return value < barrier.value;
    default:
      return value >= barrier.value;
  }
}

void RunVendorPacket(const Queue& queue, uint64_t packet) {
  // ROCr sends PM4 commands this way to flush caches, and the virtual GPU has no cache.
  constexpr int kPm4Commands = 1;
  const auto& barrier = At<hsa_amd_barrier_value_packet_t>(packet);
  if (barrier.header.AmdFormat == HSA_AMD_PACKET_TYPE_BARRIER_VALUE) {
    queue.WaitUntil([&] { return IsSatisfied(barrier); });
  } else if (barrier.header.AmdFormat != kPm4Commands) {
    NotModelled("AMD's AQL packet " + std::to_string(barrier.header.AmdFormat));
  }
}

uint8_t TypeOf(uint64_t packet) { return Shared<uint16_t>(packet) & 0xffU; }

void RunAqlPacket(const Queue& queue, uint64_t packet) {
  switch (TypeOf(packet)) {
    case HSA_PACKET_TYPE_KERNEL_DISPATCH:
      return Dispatch(queue, At<hsa_kernel_dispatch_packet_t>(packet));
    case HSA_PACKET_TYPE_BARRIER_AND:
      queue.WaitUntil([&] { return IsSatisfied(At<hsa_barrier_and_packet_t>(packet)); });
      return;
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
      return RunVendorPacket(queue, packet);
    default:
      NotModelled("the AQL packet " + std::to_string(TypeOf(packet)));
  }
}

}  // namespace

void ServeComputeQueue(const Queue& queue) {
  const auto read = Shared<uint64_t>(queue.args.read_pointer_address);
  const auto written = Shared<uint64_t>(queue.args.write_pointer_address);
  const hsa_queue_t& ring =
      At<amd_queue_t>(queue.args.read_pointer_address - offsetof(amd_queue_t, read_dispatch_id))
          .hsa_queue;
  const auto next = [&] {
    return queue.args.ring_base_address + read % ring.size * sizeof(hsa_kernel_dispatch_packet_t);
  };
  // The runtime claims a slot first, and writes the packet's type last.
  const auto is_ready = [&] { return read < written && TypeOf(next()) != HSA_PACKET_TYPE_INVALID; };
  while (queue.WaitUntil(is_ready)) {
    const uint64_t packet = next();
    const uint64_t began = Now();
    RunAqlPacket(queue, packet);
    if (queue.destroyed.stop_requested()) return;
    // Every type of packet has this field in the same place.
    const hsa_signal_t signal = At<hsa_kernel_dispatch_packet_t>(packet).completion_signal;
    Shared<uint16_t>(packet) = HSA_PACKET_TYPE_INVALID;
    ++read;
    Complete(signal, began);
  }
}

}  // namespace virtual_gpu
