// Serves a queue of the SDMA engine, which copies and fills memory without a kernel.

#include "common/base/time.h"
#include "tests/virtual_gpu/events.h"
#include "tests/virtual_gpu/memory.h"
#include "tests/virtual_gpu/queue.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

// The packets are as GFX9 and later have them: a whole number of 32-bit words, with no padding.
#pragma pack(push, 4)

enum class Operation : uint8_t {
  kNop = 0,
  kCopy = 1,
  kFence = 5,
  kTrap = 6,
  kPoll = 8,
  kAtomicAdd = 10,
  kFill = 11,
  kTimestamp = 13,
  kFlushCaches = 17,
};

struct Header {
  Operation operation;
  uint8_t variant;
  // For a no-op, how many words to skip.
  uint16_t count : 14;
  uint16_t : 1;
  // For a poll, whether the address is in memory or is a register.
  uint16_t in_memory : 1;
};

struct CopyPacket {
  Header header;
  uint32_t last_byte : 30;
  uint32_t parameters;
  uint64_t from;
  uint64_t to;
};

struct FencePacket {
  Header header;
  uint64_t address;
  uint32_t value;
};

struct TrapPacket {
  Header header;
  uint32_t event : 28;
};

struct PollPacket {
  Header header;
  uint64_t address;
  uint32_t value;
  uint32_t mask;
  uint32_t retries;
};

struct AtomicPacket {
  Header header;
  uint64_t address;
  uint64_t operand;
  uint64_t comparand;
  uint32_t interval;
};

struct FillPacket {
  Header header;
  uint64_t to;
  uint32_t value;
  uint32_t last_word_at : 22;
};

struct TimestampPacket {
  Header header;
  uint64_t address;
};

struct FlushPacket {
  Header header;
  uint64_t first_address;
  uint64_t last_address;
};

#pragma pack(pop)

// Returns the packet's size in bytes.
size_t RunSdmaPacket(const Queue& queue, uint64_t packet) {
  constexpr uint8_t kLinear = 0;
  const Header header = At<Header>(packet);
  switch (header.operation) {
    case Operation::kNop:
      return sizeof(header) + header.count * sizeof(uint32_t);
    case Operation::kCopy: {
      const auto copy = At<CopyPacket>(packet);
      if (header.variant != kLinear) NotModelled("an SDMA copy that is not linear");
      Copy(copy.to, copy.from, copy.last_byte + 1);
      return sizeof(copy);
    }
    case Operation::kFence: {
      const auto fence = At<FencePacket>(packet);
      Shared<uint32_t>(CpuAddress(fence.address)) = fence.value;
      return sizeof(fence);
    }
    case Operation::kTrap:
      RaiseEvent(At<TrapPacket>(packet).event);
      return sizeof(TrapPacket);
    case Operation::kPoll: {
      const auto poll = At<PollPacket>(packet);
      if (header.in_memory != 0)
        queue.WaitUntil([&] { return (Shared<uint32_t>(poll.address) & poll.mask) == poll.value; });
      return sizeof(poll);
    }
    case Operation::kAtomicAdd: {
      const auto add = At<AtomicPacket>(packet);
      Shared<uint64_t>(add.address) += add.operand;
      return sizeof(add);
    }
    case Operation::kFill: {
      const auto fill = At<FillPacket>(packet);
      Fill(fill.to, fill.last_word_at + sizeof(fill.value), &fill.value, sizeof(fill.value));
      return sizeof(fill);
    }
    case Operation::kTimestamp:
      Shared<uint64_t>(At<TimestampPacket>(packet).address) = Now();
      return sizeof(TimestampPacket);
    case Operation::kFlushCaches:
      return sizeof(FlushPacket);
  }
  NotModelled("the SDMA packet " + std::to_string(static_cast<int>(header.operation)));
}

}  // namespace

void ServeCopyQueue(const Queue& queue) {
  const auto read = Shared<uint64_t>(queue.args.read_pointer_address);
  const auto written = Shared<uint64_t>(queue.args.write_pointer_address);
  while (queue.WaitUntil([&] { return read != written; }))
    read += RunSdmaPacket(queue, queue.args.ring_base_address + read % queue.args.ring_size);
}

}  // namespace virtual_gpu
