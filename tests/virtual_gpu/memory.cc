#include "tests/virtual_gpu/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <mutex>
#include <thread>

#include "tests/virtual_gpu/faults.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

struct Block {
  uint64_t start = 0;
  uint64_t bytes = 0;
  uint64_t cpu_start = 0;
  // Null for the host's memory.
  const Gpu* owner = nullptr;
};

struct Blocks {
  std::mutex mutex;
  std::map<uint64_t, Block> by_start;
};

Blocks& AllBlocks() {
  static auto* const kBlocks = new Blocks();
  return *kBlocks;
}

// Memory that the driver did not allocate is the host's, at the same address for the GPU.
Block BlockOf(uint64_t address) {
  Blocks& blocks = AllBlocks();
  const std::lock_guard lock(blocks.mutex);
  const auto next = blocks.by_start.upper_bound(address);
  if (next != blocks.by_start.begin()) {
    const Block& block = std::prev(next)->second;
    if (address < block.start + block.bytes) return block;
  }
  return {.start = address, .cpu_start = address};
}

// The caller holds the mutex.
uint64_t FreeBytes(const Gpu& gpu) {
  const auto limit = FaultValue(gpu, "free_mib");
  uint64_t free = limit ? std::stoull(*limit) << 20U : kMemoryBytes;
  for (const auto& [start, block] : AllBlocks().by_start) {
    if (block.owner == &gpu) free -= block.bytes;
  }
  return free;
}

void InjectCopyFaults(const Gpu& to_gpu, const Gpu* from_gpu, void* copied, uint64_t bytes) {
  // Smaller copies may be the runtime's own, such as those of code objects.
  constexpr uint64_t kLeastBytes = 512 << 10;
  if (bytes < kLeastBytes || from_gpu == &to_gpu) return;
  if (from_gpu != nullptr) {
    if (Strikes(*from_gpu, "flip", "peer")) FlipBit(copied);
    return;
  }
  if (Strikes(to_gpu, "flip", "host")) FlipBit(copied);
  if (const auto rate = FaultValue(to_gpu, "copy_mb_s"))
    std::this_thread::sleep_for(std::chrono::microseconds(bytes / std::stoull(*rate)));
}

}  // namespace

int AllocateMemory(kfd_ioctl_alloc_memory_of_gpu_args& args) {
  // Any offset will do, since mapping a device node gives fresh memory.
  constexpr uint64_t kMapOffset = uint64_t{1} << 32U;
  Block block{.start = args.va_addr, .bytes = args.size, .cpu_start = args.va_addr};
  const std::lock_guard lock(AllBlocks().mutex);
  if ((args.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0) {
    block.owner = &GpuWithId(args.gpu_id);
    if (args.size > FreeBytes(*block.owner)) return ENOMEM;
  }
  if ((args.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) != 0) {
    block.cpu_start = args.mmap_offset;
  } else {
    ::mprotect(&At<char>(args.va_addr), args.size, PROT_READ | PROT_WRITE);
    args.mmap_offset = kMapOffset;
  }
  args.handle = block.start;
  AllBlocks().by_start[block.start] = block;
  return 0;
}

int FreeMemory(kfd_ioctl_free_memory_of_gpu_args& args) {
  const std::lock_guard lock(AllBlocks().mutex);
  return AllBlocks().by_start.erase(args.handle) == 1 ? 0 : EINVAL;
}

int GetAvailableMemory(kfd_ioctl_get_available_memory_args& args) {
  const std::lock_guard lock(AllBlocks().mutex);
  args.available = FreeBytes(GpuWithId(args.gpu_id));
  return 0;
}

uint64_t CpuAddress(uint64_t gpu_address) {
  const Block block = BlockOf(gpu_address);
  return block.cpu_start + (gpu_address - block.start);
}

uint64_t BlockStart(uint64_t gpu_address) { return BlockOf(gpu_address).start; }

void Copy(uint64_t to, uint64_t from, uint64_t bytes) {
  char* copied = &At<char>(CpuAddress(to));
  std::memmove(copied, &At<char>(CpuAddress(from)), bytes);
  if (const Gpu* to_gpu = BlockOf(to).owner)
    InjectCopyFaults(*to_gpu, BlockOf(from).owner, copied, bytes);
}

void Fill(uint64_t to, uint64_t bytes, const void* pattern, uint64_t pattern_bytes) {
  char* out = &At<char>(CpuAddress(to));
  std::memcpy(out, pattern, std::min(bytes, pattern_bytes));
  for (uint64_t done = pattern_bytes; done < bytes; done *= 2)
    std::memcpy(out + done, out, std::min(done, bytes - done));
}

}  // namespace virtual_gpu
